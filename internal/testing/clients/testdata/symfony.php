<?php

use Holdfast\Symfony\Store;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\Key;
use Symfony\Component\Lock\LockFactory;

require 'Symfony/Component/Lock/autoload.php';
require __DIR__ . '/vendor/autoload.php';

function check(bool $holds, string $what): void
{
    if (!$holds) {
        exit("FAILED: $what\n");
    }
}

$factory = new LockFactory(new Store());
[$first, $second] = [$factory->createLock('job'), $factory->createLock('job')];
check($first->acquire() && $first->acquire() && $first->isAcquired() && !$second->acquire() && !$second->acquireRead(), 'exclusion');
$second->release();
check($first->isAcquired() && $first->acquireRead() && $second->acquireRead(), 'readers');
check(!$first->acquire() && $first->isAcquired(), 'a reader beside another stays one');
$second->release();
check($first->acquire() && !$second->acquireRead(), 'a lone reader becomes the writer');
unset($first);

$brief = $factory->createLock('job', 2, false);
$began = microtime(true);
check($brief->acquire() && $second->acquire(true) && microtime(true) - $began < 60 && !$brief->isAcquired(), 'waiting out an expiry');
try {
    $brief->refresh();
    check(false, 'a lost lock is refreshed');
} catch (LockConflictedException) {
    $second->release();
}

$key = new Key('job');
check($factory->createLockFromKey($key, 600, false)->acquire() && Store::token($key) > 0, 'a key');
$elsewhere = (new LockFactory(new Store()))->createLockFromKey(unserialize(serialize($key)), 600, false);
$elsewhere->refresh();
check($elsewhere->isAcquired() && !$second->acquire(), 'a serialized key');
$elsewhere->release();
check($second->acquireRead(true), 'its release');
echo "ok\n";
