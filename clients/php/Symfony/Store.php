<?php

declare(strict_types=1);

namespace Holdfast\Symfony;

use Holdfast\Busy;
use Holdfast\Client;
use Holdfast\Lost;
use Symfony\Component\Lock\BlockingSharedLockStoreInterface;
use Symfony\Component\Lock\BlockingStoreInterface;
use Symfony\Component\Lock\Exception\InvalidTtlException;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\Key;
use Symfony\Component\Lock\Lock;

/** A store for Symfony Lock. A key holds only text, so it can be serialized. */
final class Store implements BlockingStoreInterface, BlockingSharedLockStoreInterface
{
    /** That of a caller who waits, and so how long one that dies can hold up the queue. */
    private const WAITING_TTL = 10;
    /** One request's wait, below the read timeout of the usual proxies. */
    private const LONGEST_WAIT = 50;

    private Client $client;

    /** @param float $initialTtl for a lock that has no TTL of its own */
    public function __construct(?Client $client = null, private float $initialTtl = 300)
    {
        $this->client = $client ?? new Client();
    }

    public function save(Key $key): void
    {
        $this->take($key, shared: false, waits: false);
    }

    public function waitAndSave(Key $key): void
    {
        $this->take($key, shared: false, waits: true);
    }

    public function saveRead(Key $key): void
    {
        $this->take($key, shared: true, waits: false);
    }

    public function waitAndSaveRead(Key $key): void
    {
        $this->take($key, shared: true, waits: true);
    }

    /** It never brings the lock's end forward. */
    public function putOffExpiration(Key $key, float $ttl): void
    {
        if ($ttl <= 0) {
            throw new InvalidTtlException("the TTL $ttl must be more than 0");
        }
        $key->reduceLifetime($ttl);
        try {
            $this->client->resume(self::held($key)['handle'] ?? throw new Lost('the key holds no lock'), max($ttl, 1));
        } catch (Lost $loss) {
            throw new LockConflictedException($loss->getMessage(), 0, $loss);
        }
    }

    public function delete(Key $key): void
    {
        try {
            if (($held = self::held($key)) !== null) {
                $this->client->release($held['handle']);
            }
        } catch (Lost) {
            // Symfony asks only that it is gone.
        }
        $key->removeState(self::class);
    }

    public function exists(Key $key): bool
    {
        $held = self::held($key);
        foreach ($held === null ? [] : $this->status($key)['holders'] as $holder) {
            if ($holder['token'] === $held['token'] && empty($holder['revoked'])) {
                return true;
            }
        }
        return false;
    }

    /** Returns the fencing token of a key that was acquired. */
    public static function token(Key $key): ?int
    {
        return $key->hasState(self::class) ? (int) self::held($key)['token'] : null;
    }

    private function take(Key $key, bool $shared, bool $waits): void
    {
        $ttl = $this->ttlOfCaller();
        if ($this->exists($key) && self::held($key)['shared'] === $shared) {
            $this->putOffExpiration($key, $ttl);
            return;
        }
        // As with flock(2), a reader becomes a writer, or the reverse, by letting go first.
        if (!$waits && !$shared && $this->exists($key) && count($this->status($key)['holders']) > 1) {
            throw new LockConflictedException('the lock has other readers');
        }
        $this->delete($key);
        $options = ['shared' => $shared, 'ttl' => max($waits ? min($ttl, self::WAITING_TTL) : $ttl, 1)];
        for ($lease = null; $lease === null;) {
            $key->resetLifetime();
            $key->reduceLifetime($ttl);
            try {
                $lease = $this->client->acquire(Client::nameFor((string) $key), $options + ['wait' => $waits ? self::LONGEST_WAIT : 0]);
            } catch (Busy $busy) {
                $waits ? usleep(10000) : throw new LockConflictedException($busy->getMessage(), 0, $busy);
            }
        }
        $key->setState(self::class, ['handle' => $lease->handle, 'token' => (string) $lease->token, 'shared' => $shared]);
        if ($waits) {
            $key->resetLifetime();
            $this->putOffExpiration($key, $ttl);
        }
    }

    /**
     * Symfony tells a store a lock's TTL only after the save, and a Holdfast lock cannot be made
     * shorter then. So this reads it from the Lock that is calling.
     */
    private function ttlOfCaller(): float
    {
        foreach (debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT | DEBUG_BACKTRACE_IGNORE_ARGS, 8) as $frame) {
            if (($frame['object'] ?? null) instanceof Lock && property_exists(Lock::class, 'ttl')) {
                return (new \ReflectionProperty(Lock::class, 'ttl'))->getValue($frame['object']) ?: $this->initialTtl;
            }
        }
        return $this->initialTtl;
    }

    /** @return array<string, mixed> */
    private function status(Key $key): array
    {
        return $this->client->status(Client::nameFor((string) $key));
    }

    /** @return array{handle: string, token: string, shared: bool}|null */
    private static function held(Key $key): ?array
    {
        return $key->hasState(self::class) ? $key->getState(self::class) : null;
    }
}
