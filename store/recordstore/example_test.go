package recordstore_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

// A table stands for a server that can compare and swap.
type table struct {
	mu      sync.Mutex
	records map[string]recordstore.Record
	writes  int
}

func newTable() *table { return &table{records: map[string]recordstore.Record{}} }

func (t *table) Get(_ context.Context, name string) (recordstore.Record, time.Time, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records[name], time.Now(), nil
}

func (t *table) Swap(_ context.Context, w recordstore.Write) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.records[w.Name].Version != w.Version {
		return "", nil
	}
	t.writes++ // for all names, so that no version comes back after a delete
	w.Version = strconv.Itoa(t.writes)
	t.records[w.Name] = w.Record
	return w.Version, nil
}

func (t *table) Delete(_ context.Context, name, version string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.records[name].Version == version {
		delete(t.records, name)
	}
	return nil
}

func (t *table) List(_ context.Context, prefix, _ string) (recordstore.Page, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	page := recordstore.Page{Now: time.Now()} // the only one, so it has no Next
	for name, record := range t.records {
		if strings.HasPrefix(name, prefix) {
			page.Records = append(page.Records, record)
		}
	}
	return page, nil
}

func (t *table) Describe(context.Context) (driver.Report, error) {
	return driver.Report{Store: "table", Location: "this process"}, nil
}

// Five calls make a store with every kind of lock, tokens and arrival order.
func Example() {
	ctx, shared := context.Background(), newTable()
	first := holdfast.New(recordstore.New(shared, recordstore.Options{}))
	defer first.Close()
	second := holdfast.New(recordstore.New(shared, recordstore.Options{}))
	defer second.Close()

	_, err := first.TryAcquire(ctx, "deploy")
	fmt.Println(err)
	status, _ := second.Status(ctx, "deploy")
	fmt.Println(status.State)
	// Output:
	// <nil>
	// held
}
