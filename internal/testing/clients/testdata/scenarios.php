<?php

require __DIR__ . '/vendor/autoload.php';

$locks = new Holdfast\Client();
[$scenario, $ttl] = [$argv[1], (float) getenv('TTL')];

$redeem = function () {
    if (!file_exists('used')) {
        sleep(1);
        touch('used');
        echo "redeemed\n";
    }
};
$work = function ($lease) use ($scenario, $ttl) {
    if ($scenario === 'children') {
        exec('sleep 100 >/dev/null 2>&1 &');
    }
    if ($scenario === 'blocked') {
        touch('blocked');
        sleep((int) $ttl * 2);
    }
    file_put_contents('working', $lease->token);
    while (!file_exists('finish')) {
        usleep(20000);
    }
};
$once = function () use ($argv) {
    echo "ran\n";
    $reset = new Exception('Connection reset by peer');
    return match ($argv[2]) {
        'fail' => throw new Exception('no such user'),
        'reset' => throw new Exception('the bank', 0, $reset),
        'nothing' => throw new Holdfast\Failed('', 0, $reset),
        'doubt' => throw new Holdfast\UnknownOutcome(),
        default => ['gift' => 2 ** 53 - 1],
    };
};

try {
    match ($scenario) {
        'unlocked' => $redeem(),
        'redeem' => $locks->withLock('job', $redeem, ['wait' => 60]),
        'once' => print($locks->once('gift', 3600, $once)['gift'] . "\n"),
        default => $locks->withLock('job', $work, ['ttl' => $ttl]),
    };
    echo "ok\n";
} catch (Exception $e) {
    echo $e instanceof Holdfast\Exception && !$e instanceof Holdfast\Failed ? substr($e::class, 9) : 'Ordinary', "\n";
}
