//go:build unix

package manual

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// onEachDatabase calls test with a table that has the unused coupon A.
func (r *reader) onEachDatabase(test func(*sql.DB)) {
	for driver, address := range map[string]string{
		"pgx": testserver.StartPostgres(r).URL(), "mysql": "root@tcp(" + testserver.StartMySQL(r).Addr + ")/holdfast",
	} {
		db, err := sql.Open(driver, address)
		r.check(err)
		defer db.Close()
		for _, statement := range []string{"CREATE TABLE coupons (code varchar(9) PRIMARY KEY, used int, token bigint)", "INSERT INTO coupons VALUES ('A', 0, 0)"} {
			_, err := db.Exec(statement)
			r.check(err)
		}
		test(db)
	}
}

// A holder runs the fencing recipe in a session of its own.
type holder struct {
	*reader
	session       *sql.Conn
	before, after []string // the statements around the work
}

func (r *reader) newHolder(db *sql.DB, token int) holder {
	session, err := db.Conn(r.Context())
	r.check(err)
	before, after, _ := strings.Cut(strings.NewReplacer(":token", strconv.Itoa(token), ":code", "'A'").Replace(r.block), "-- the work\n")
	return holder{r, session, strings.Split(strings.TrimSpace(before), "\n"), strings.Split(strings.TrimSpace(after), "\n")}
}

func (h holder) exec(statement string) (changed int64) {
	ctx, cancel := context.WithTimeout(h.Context(), testserver.Patience/3) // a paused holder must block nobody
	defer cancel()
	result, err := h.session.ExecContext(ctx, statement)
	h.check(err)
	changed, _ = result.RowsAffected()
	return changed
}

func (h holder) begin() holder {
	for _, statement := range h.before {
		h.exec(statement)
	}
	return h
}

func (h holder) finish() (redeemed bool) {
	defer h.session.Close()
	if h.exec(h.after[0]) == 0 {
		h.exec("ROLLBACK")
		return false
	}
	h.exec(h.after[1])
	return true
}

var sqlRecipes = []recipe{
	{"docs/double-redemption.md", "UPDATE coupons", func(r *reader) {
		r.replace("?", "'A'")
		r.onEachDatabase(func(db *sql.DB) {
			for _, want := range []int64{1, 0} {
				result, err := db.Exec(r.block)
				r.check(err)
				if changed, _ := result.RowsAffected(); changed != want {
					r.Fatalf("%d rows changed, want %d", changed, want)
				}
			}
		})
	}},

	{"docs/promises.md", ":token", func(r *reader) {
		r.onEachDatabase(func(db *sql.DB) {
			paused, failing := r.newHolder(db, 1).begin(), r.newHolder(db, 2).begin()
			failing.exec("ROLLBACK")
			if paused.finish() {
				r.Fatal("a holder wrote after its successor had rolled back")
			}
			paused, successor := r.newHolder(db, 3).begin(), r.newHolder(db, 4).begin()
			if late, current := paused.finish(), successor.finish(); late || !current {
				r.Fatalf("the paused holder redeemed: %v; its successor: %v", late, current)
			}
			r.check(failing.session.Close())
		})
	}},
}
