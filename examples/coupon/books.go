//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	_ "modernc.org/sqlite" // the database driver

	"github.com/holdfast-lock/holdfast/lockfence"
)

var (
	errNoSuchCoupon = errors.New("no such coupon")
	errUsed         = errors.New("this coupon has been used")
)

// books is the shop's database. With everything in one database, a conditional
// UPDATE would be cure enough; the shop stands for one whose redemption is a call
// to another system.
type books struct{ *sql.DB }

func openBooks(path string) (books, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_txlock=immediate")
	if err != nil {
		return books{}, err
	}
	db.SetMaxOpenConns(1)
	return books{db}, nil
}

func (b books) reset(coupons int) error {
	_, err := b.Exec(`
		CREATE TABLE IF NOT EXISTS coupons (code TEXT PRIMARY KEY, used INTEGER NOT NULL DEFAULT 0, token INTEGER NOT NULL DEFAULT 0);
		CREATE TABLE IF NOT EXISTS redemptions (code TEXT NOT NULL);
		DELETE FROM coupons;
		DELETE FROM redemptions`)
	for i := 0; i < coupons && err == nil; i++ {
		_, err = b.Exec(`INSERT INTO coupons (code) VALUES (?)`, couponCode(i))
	}
	return err
}

func couponCode(i int) string { return fmt.Sprint("SAVE", i+1) }

func fenceOf(code string) lockfence.Fence { return lockfence.Row("coupons", "code = ?", code) }

// check returns nil if a coupon is unused. Given a token, it first stamps the
// coupon with it, which disowns every earlier holder. Checking the token only at
// the write would be too late: two holders could both have read "unused".
func (b books) check(ctx context.Context, code string, token int64) (err error) {
	if token != 0 {
		err = fenceOf(code).Stamp(ctx, b.DB, token)
	}
	var used bool
	if err == nil {
		err = b.QueryRow(`SELECT used FROM coupons WHERE code = ?`, code).Scan(&used)
	}
	switch {
	case errors.Is(err, sql.ErrNoRows), errors.Is(err, lockfence.ErrNoRow):
		return errNoSuchCoupon
	case err == nil && used:
		return errUsed
	}
	return err
}

// redeem pays a coupon out and marks it used. Given a token, it does so only if
// the coupon still has that stamp.
func (b books) redeem(ctx context.Context, code string, token int64) error {
	const payOut = `INSERT INTO redemptions (code) VALUES (?1); UPDATE coupons SET used = 1 WHERE code = ?1`
	if token == 0 {
		_, err := b.Exec(payOut, code)
		return err
	}
	return fenceOf(code).Commit(ctx, b.DB, token, func(tx *sql.Tx) error {
		_, err := tx.Exec(payOut, code)
		return err
	})
}

func (b books) firstUnused() (code string, err error) {
	err = b.QueryRow(`SELECT code FROM coupons WHERE NOT used AND code NOT LIKE 'BURST%' ORDER BY rowid LIMIT 1`).Scan(&code)
	if errors.Is(err, sql.ErrNoRows) {
		return "", errUsed
	}
	return code, err
}

type tally struct{ coupons, redemptions, doubled int }

func (b books) tally() (t tally, err error) {
	err = b.QueryRow(`SELECT
		(SELECT count(*) FROM coupons WHERE code NOT LIKE 'BURST%'),
		(SELECT count(*) FROM redemptions WHERE code NOT LIKE 'BURST%'),
		(SELECT count(*) FROM (SELECT 1 FROM redemptions WHERE code NOT LIKE 'BURST%' GROUP BY code HAVING count(*) > 1))`).Scan(&t.coupons, &t.redemptions, &t.doubled)
	return t, err
}

func (t tally) String() string {
	return fmt.Sprintf("%16s of %s, %d redeemed more than once", count(t.redemptions, "redemption"), count(t.coupons, "coupon"), t.doubled)
}

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
