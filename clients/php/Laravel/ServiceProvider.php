<?php

declare(strict_types=1);

namespace Holdfast\Laravel;

use Holdfast\Client;
use Illuminate\Cache\CacheManager;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Container\Container;

/** Adds the cache driver "holdfast". */
final class ServiceProvider extends \Illuminate\Support\ServiceProvider
{
    public function register(): void
    {
        $this->callAfterResolving('cache', function (CacheManager $cache): void {
            $cache->extend('holdfast', fn (Container $app, array $config): Repository => $cache->repository(new Store(
                new Client($config['url'] ?? null, $config['token'] ?? null),
                $cache->store($config['values'] ?? 'file'),
                (string) ($config['prefix'] ?? $app->make('config')->get('cache.prefix')),
            )));
        });
    }
}
