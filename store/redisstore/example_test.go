//go:build unix

package redisstore_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/redisstore"
)

func ExampleNew() {
	var scope testserver.Scope // a server for this example; use your own address
	defer scope.Close()
	addr := testserver.StartRedis(&scope).Addr

	rdb := redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true})
	defer rdb.Close()

	store, err := redisstore.New(rdb, redisstore.WithPrefix("shop:"))
	if err != nil {
		fmt.Println(err)
		return
	}
	client := holdfast.New(store)
	defer client.Close()

	err = client.Do(context.Background(), "coupon:SPRING", func(ctx context.Context, _ *holdfast.Lease) error {
		fmt.Println("keys while held:", rdb.Exists(ctx, "shop:coupon:SPRING").Val())
		return nil
	})
	fmt.Println("error:", err)
	// Output:
	// keys while held: 1
	// error: <nil>
}
