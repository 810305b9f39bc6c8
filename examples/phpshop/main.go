//go:build unix

// Phpshop races requests at an unchanged PHP shop, first directly and then through
// two guards that share a Redis. It starts nginx, PHP-FPM, Redis and the guards.
package main

import (
	"fmt"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func main() {
	scope := testserver.NewScope()
	defer scope.Close()

	const coupons, customers = 10, 30
	s := openShop(scope)
	guards := s.startGuards("--wait", "30s")
	fmt.Printf("%d customers at once for each of %d coupons, at PHP-FPM behind nginx:\n\n", customers, coupons)
	unguarded := s.race([]string{s.url}, "OPEN", coupons, customers)
	fmt.Printf("  without the guards  %3d redemptions\n", unguarded)
	guarded := s.race(guards, "GUARDED", coupons, customers)
	fmt.Printf("  behind two guards   %3d redemptions\n", guarded)
	if guarded != coupons {
		scope.Fatalf("behind the guards, every coupon should have been redeemed exactly once")
	}
}
