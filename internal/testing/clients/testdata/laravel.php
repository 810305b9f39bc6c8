<?php

use Illuminate\Bus\UniqueLock;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Contracts\Cache\LockTimeoutException;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Middleware\WithoutOverlapping;
use Illuminate\Support\Facades\Cache;

require 'Illuminate/autoload.php';
require __DIR__ . '/vendor/autoload.php';

function check(bool $holds, string $what): void
{
    if (!$holds) {
        exit("FAILED: $what\n");
    }
}

$app = new Application(getcwd());
$app->instance('config', new Illuminate\Config\Repository(['app' => ['timezone' => 'UTC'], 'cache' => [
    'default' => 'holdfast',
    'prefix' => 'shop:',
    'stores' => ['array' => ['driver' => 'array'], 'holdfast' => ['driver' => 'holdfast', 'values' => 'array']],
]]));
Cache::setFacadeApplication($app);
$package = json_decode(file_get_contents(__DIR__ . '/vendor/holdfast-lock/holdfast/composer.json'), true);
foreach ([Illuminate\Cache\CacheServiceProvider::class, ...$package['extra']['laravel']['providers']] as $provider) {
    $app->register($provider);
}
$holders = fn (string $name) => count((new Holdfast\Client())->status("shop:$name")['holders']);

check(Cache::put('a', 1, 60) && Cache::increment('a') === 2 && !Cache::add('a', 3, 60) && Cache::get('a') === 2, 'values');
check(Cache::tags(['t'])->remember('b', 60, fn () => 5) === 5, 'tags');

$lock = Cache::lock('job', 600);
check($lock->get() && $holders('job') === 1 && !Cache::lock('job', 600)->get(), 'exclusion');
check(!Cache::restoreLock('job', 'someone')->release() && !Cache::lock('job')->release(), 'a stranger releases nothing');
try {
    Cache::lock('job')->block(0.3);
    check(false, 'block gives up');
} catch (LockTimeoutException) {
    check(Cache::restoreLock('job', $lock->owner())->release() && !$lock->release(), 'restoreLock');
}
check(Cache::lock('job', 2)->get() && Cache::lock('job', 600)->block(60, fn () => $holders('job')) === 1, 'block outwaits an expiry');
check(Cache::lock('job')->get(fn () => 'worked') === 'worked' && Cache::lock('job')->get(), 'get releases');
Cache::lock('job')->forceRelease();
check($holders('job') === 0 && Cache::lock(str_repeat("\n", 600), 5)->get(), 'forceRelease, and any key');

$job = new class {
    public $uniqueId = 7;
    public $released = 0;

    public function release()
    {
        $this->released++;
    }
};
$unique = new UniqueLock($app->make('cache.store'));
check($unique->acquire($job) && !$unique->acquire($job), 'unique jobs');
$runs = 0;
(new WithoutOverlapping('k'))->handle($job, function () use ($job, &$runs) {
    (new WithoutOverlapping('k'))->handle($job, fn () => check(false, 'jobs overlap'));
    $runs++;
});
check($runs === 1 && $job->released === 1, 'WithoutOverlapping');

$schedules = [new Schedule(), new Schedule()];
$events = array_map(fn ($schedule) => $schedule->exec('true')->everyMinute()->withoutOverlapping()->onOneServer(), $schedules);
$now = new DateTime();
check($schedules[0]->serverShouldRun($events[0], $now) && !$schedules[1]->serverShouldRun($events[1], $now), 'onOneServer');
check($events[0]->mutex->create($events[0]) && $holders($events[0]->mutexName()) === 1, 'the mutex');
check(!$events[1]->filtersPass($app), 'withoutOverlapping');
$events[0]->mutex->forget($events[0]);
check($events[1]->filtersPass($app), 'the next run');
echo "ok\n";
