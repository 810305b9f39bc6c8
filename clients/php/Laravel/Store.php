<?php

declare(strict_types=1);

namespace Holdfast\Laravel;

use Holdfast\Client;
use Illuminate\Cache\Repository;
use Illuminate\Contracts\Cache\LockProvider;

/**
 * A cache store whose locks are Holdfast's, and whose values are another store's.
 * Laravel's interfaces give the parameters no types.
 */
final class Store implements \Illuminate\Contracts\Cache\Store, LockProvider
{
    public function __construct(private Client $client, private Repository $values, private string $prefix = '')
    {
    }

    public function lock(mixed $name, mixed $seconds = 0, mixed $owner = null): Lock
    {
        return new Lock($this->client, $this->prefix . $name, +$seconds, $owner === null ? null : (string) $owner);
    }

    public function restoreLock(mixed $name, mixed $owner): Lock
    {
        return $this->lock($name, 0, $owner);
    }

    /** Some versions of the scheduler keep their mutexes as values. */
    private static function isMutex(mixed $key): bool
    {
        return preg_match('~^framework[/\\\\]schedule-~', (string) $key) === 1;
    }

    public function add(mixed $key, mixed $value, mixed $seconds): bool
    {
        return self::isMutex($key) ? $this->lock($key, $seconds)->acquire() : $this->values->add($key, $value, $seconds);
    }

    public function get(mixed $key): mixed
    {
        return self::isMutex($key) ? ($this->lock($key)->isLocked() ?: null) : $this->values->getStore()->get($key);
    }

    public function forget(mixed $key): mixed
    {
        if (!self::isMutex($key)) {
            return $this->values->getStore()->forget($key);
        }
        $this->lock($key)->forceRelease();
        return true;
    }

    /** @param list<string> $keys */
    public function many(array $keys): mixed
    {
        return $this->values->getStore()->many($keys);
    }

    public function put(mixed $key, mixed $value, mixed $seconds): mixed
    {
        return $this->values->getStore()->put($key, $value, $seconds);
    }

    /** @param array<string, mixed> $values */
    public function putMany(array $values, mixed $seconds): mixed
    {
        return $this->values->getStore()->putMany($values, $seconds);
    }

    public function increment(mixed $key, mixed $value = 1): mixed
    {
        return $this->values->getStore()->increment($key, $value);
    }

    public function decrement(mixed $key, mixed $value = 1): mixed
    {
        return $this->values->getStore()->decrement($key, $value);
    }

    public function forever(mixed $key, mixed $value): mixed
    {
        return $this->values->getStore()->forever($key, $value);
    }

    public function touch(mixed $key, mixed $seconds): mixed
    {
        return $this->values->getStore()->touch($key, $seconds);
    }

    public function flush(): mixed
    {
        return $this->values->getStore()->flush();
    }

    public function getPrefix(): mixed
    {
        return $this->values->getStore()->getPrefix();
    }

    public function tags(mixed ...$names): mixed
    {
        return $this->values->tags(...$names);
    }
}
