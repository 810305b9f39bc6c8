<?php

declare(strict_types=1);

namespace Holdfast\Laravel;

use Holdfast\Busy;
use Holdfast\Client;
use Holdfast\Lease;
use Holdfast\Lost;
use Illuminate\Contracts\Cache\LockTimeoutException;

/** What Cache::lock() returns. As in Laravel, it lasts for its seconds and is not renewed. */
final class Lock extends \Illuminate\Cache\Lock
{
    /** The longest TTL, which stands for Laravel's "forever". */
    private const LONGEST = 30 * 86400;
    /** That of a caller who waits, and so how long one that dies can hold up the queue. */
    private const WAITING_TTL = 10;
    private const LONGEST_WAIT = 30;

    private ?Lease $lease = null;

    public function __construct(private Client $client, string $name, int|float $seconds, ?string $owner)
    {
        parent::__construct(Client::nameFor($name), $seconds, $owner);
    }

    public function acquire(): bool
    {
        return $this->take(0);
    }

    /**
     * Waits in the name's queue, where Laravel's own locks poll.
     *
     * @param int|float $seconds
     * @param ?callable $callback
     */
    public function block($seconds, $callback = null): mixed
    {
        $end = microtime(true) + $seconds;
        while (!$this->take(min(max($end - microtime(true), 0), self::LONGEST_WAIT))) {
            if (microtime(true) >= $end) {
                throw new LockTimeoutException();
            }
            usleep(10000); // its queue may be full
        }
        try {
            return is_callable($callback) ? $callback() : true;
        } finally {
            if (is_callable($callback)) {
                $this->release();
            }
        }
    }

    private function take(float $wait): bool
    {
        $ttl = self::ttlFor($this->seconds);
        $first = $wait > 0 ? min($ttl, self::WAITING_TTL) : $ttl;
        try {
            $lease = $this->client->acquire($this->name, ['ttl' => $first, 'wait' => $wait, 'owner' => self::label($this->owner)]);
            if ($first < $ttl) {
                $lease->renew($ttl);
            }
        } catch (Busy | Lost) {
            return false;
        }
        $this->lease = $lease;
        return true;
    }

    public function release(): bool
    {
        if ($this->lease === null || $this->lease->isInherited()) { // restored, so it has only the owner
            $holder = $this->holder();
            return ($holder['owner'] ?? null) === self::label($this->owner)
                && $this->client->break($this->name, (int) $holder['token'], now: true);
        }
        try {
            $this->lease->release();
            return true;
        } catch (Lost) {
            return false;
        } finally {
            $this->lease = null;
        }
    }

    public function forceRelease(): void
    {
        $this->client->break($this->name, now: true);
    }

    /**
     * Makes a lock that this object took last for $seconds from now, if that is longer.
     *
     * @param int|float|null $seconds
     */
    public function refresh($seconds = null): bool
    {
        try {
            $this->lease?->renew(self::ttlFor($seconds ?? $this->seconds));
            return $this->lease !== null;
        } catch (Lost) {
            return false;
        }
    }

    /** The fencing token of a lock that this object took. */
    public function token(): ?int
    {
        return $this->lease?->token;
    }

    public function isLocked(): bool
    {
        return $this->holder() !== null;
    }

    /** @param ?string $owner */
    public function isOwnedBy($owner): bool
    {
        return ($this->holder()['owner'] ?? null) === ($owner === null ? null : self::label($owner));
    }

    protected function getCurrentOwner(): ?string
    {
        $label = $this->holder()['owner'] ?? null;
        return $label === self::label($this->owner) ? $this->owner : $label;
    }

    /** @return array<string, mixed>|null */
    private function holder(): ?array
    {
        return $this->client->status($this->name)['holders'][0] ?? null;
    }

    private static function ttlFor(int|float $seconds): int|float
    {
        return $seconds > 0 ? min($seconds, self::LONGEST) : self::LONGEST;
    }

    /** Everyone can read a holder's text, and the owner is what releases the lock. */
    private static function label(string $owner): string
    {
        return 'laravel ' . substr(hash('sha256', $owner), 0, 32);
    }
}
