//go:build unix

package api

import (
	"io"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/mysqlstore"
	"github.com/holdfast-lock/holdfast/store/pgstore"
)

// The SQL stores export the field that they embed. A program written against the first
// release could not name its type, but could use it in these ways, which must compile.
var _ = func(my mysqlstore.Store, pg *pgstore.Store) ([]driver.Store, io.Closer) {
	pg.Store = my.Store
	return []driver.Store{my, my.Store, mysqlstore.Store{Store: pg.Store}, &pgstore.Store{Store: my.Store}}, pg.Store
}
