//go:build unix

package manual

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/lockfence"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

// A fencedRedeem reads the coupon, pauses, and pays it out if it was unused.
type fencedRedeem func(ctx context.Context, token int64, pause func()) error

const (
	readCoupon = "SELECT used FROM coupons WHERE code = 'A'"
	payOut     = "UPDATE coupons SET used = 1, paid = paid + 1 WHERE code = 'A'"
)

func TestFenceRefusesAFrozenHoldersWrite(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func(driver, source string) *sql.DB {
		db, err := sql.Open(driver, source)
		must(err)
		t.Cleanup(func() { _ = db.Close() })
		_, err = db.Exec("CREATE TABLE coupons (code VARCHAR(9) PRIMARY KEY, used INT, paid INT, token BIGINT)")
		must(err)
		return db
	}
	overSQL := func(db *sql.DB, where string) fencedRedeem {
		return func(ctx context.Context, token int64, pause func()) error {
			return lockfence.Row("coupons", where, "A").Do(ctx, db, token, func(tx *sql.Tx) (err error) {
				var used int
				if err = tx.QueryRow(readCoupon).Scan(&used); err == nil && used == 0 {
					pause()
					_, err = tx.Exec(payOut)
				}
				return err
			})
		}
	}
	postgresURL := testserver.StartPostgres(t).URL()
	postgres, mysql := open("pgx", postgresURL), open("mysql", "root@tcp("+testserver.StartMySQL(t).Addr+")/holdfast")
	sqlite := open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=journal_mode(wal)")
	pool, err := pgxpool.New(t.Context(), postgresURL)
	must(err)
	defer pool.Close()

	for name, c := range map[string]struct {
		db     *sql.DB
		redeem fencedRedeem
		paid   int
	}{
		"PostgreSQL": {postgres, overSQL(postgres, "code = $1"), 1}, "MySQL": {mysql, overSQL(mysql, "code = ?"), 1}, "SQLite": {sqlite, overSQL(sqlite, "code = ?"), 1},
		"pgx": {postgres, func(ctx context.Context, token int64, pause func()) error {
			return lockfence.Row("coupons", "code = $1", "A").DoPgx(ctx, pool, token, func(tx pgx.Tx) (err error) {
				pause()
				_, err = tx.Exec(ctx, payOut)
				return err
			})
		}, 1},
		"no fence": {mysql, func(_ context.Context, _ int64, pause func()) error {
			pause()
			_, err := mysql.Exec(payOut)
			return err
		}, 2},
	} {
		for _, statement := range []string{"DELETE FROM coupons", "INSERT INTO coupons (code, used, paid) VALUES ('A', 0, 0)"} {
			_, err := c.db.Exec(statement)
			must(err)
		}
		locks := holdfast.New(memstore.New())
		frozen, err := locks.Acquire(t.Context(), "coupon", holdfast.WithTTL(100*time.Millisecond), holdfast.WithoutRenewal())
		must(err)
		late := c.redeem(t.Context(), frozen.Token(), func() {
			must(locks.Do(t.Context(), "coupon", func(ctx context.Context, lease *holdfast.Lease) error { return c.redeem(ctx, lease.Token(), func() {}) }))
		})
		var paid int
		if must(c.db.QueryRow("SELECT paid FROM coupons").Scan(&paid)); paid != c.paid || errors.Is(late, lockfence.ErrFenced) != (c.paid == 1) {
			t.Errorf("%s: the coupon was paid %d times, and the late write got %v", name, paid, late)
		}
		_ = locks.Close()
	}
	if err := lockfence.Row("coupons", "code = ?", "B").Stamp(t.Context(), mysql, 1); !errors.Is(err, lockfence.ErrNoRow) {
		t.Errorf("a missing row gave %v", err)
	}
}
