<?php

/** The PHP client of `holdfast serve`. It needs nothing but PHP 8.1. */

declare(strict_types=1);

namespace Holdfast;

class Exception extends \RuntimeException
{
}

/** Someone else has the lock. */
final class Busy extends Exception
{
}

/** The server or its store did not answer, or refused us. Nothing is known of the lock. */
final class Unavailable extends Exception
{
}

/** The lock ended before it was released, so the work may have overlapped with another's. */
final class Lost extends Exception
{
}

/** A name or option can never work. */
final class Invalid extends Exception
{
}

/** Nobody knows whether run-once work happened. Work that cannot tell throws this too. */
final class UnknownOutcome extends Exception
{
}

/** Thrown by run-once work that knows it did nothing, whatever the exception that it wraps. */
final class Failed extends Exception
{
}

/** Run-once work is done, but its result was over 64 KiB and was not stored. */
final class ResultTooLarge extends Exception
{
}

/** @internal Carries a stored result to Client::once. */
final class AlreadyDone extends Exception
{
    public function __construct(string $message, public readonly string $result)
    {
        parent::__construct($message);
    }
}

/** One grant of a lock. It belongs to the process that took it, or unserialized it. */
final class Lease
{
    /** The fencing token, greater than that of every earlier holder. */
    public readonly int $token;
    /** @var array<string, int> The token of each name, with the option `also`. */
    public readonly array $tokens;
    /** The secret with which any process can renew or release the lock. */
    public readonly string $handle;
    private int|false $pid;

    /**
     * @internal
     * @param array<string, mixed> $grant
     */
    public function __construct(private Connector $server, array $grant)
    {
        if (!isset($grant['token'], $grant['tokens'], $grant['handle'])) {
            throw new Unavailable('the answer is not that of a Holdfast server');
        }
        $this->token = (int) $grant['token'];
        $this->tokens = array_map('intval', $grant['tokens']);
        $this->handle = $grant['handle'];
        $this->pid = getmypid();
    }

    public function __wakeup(): void
    {
        $this->pid = getmypid();
    }

    /** @internal Whether this process is a fork of the holder. */
    public function isInherited(): bool
    {
        return $this->pid !== getmypid();
    }

    /**
     * Makes the lock last for its TTL from now, or for $ttl, which also proves that it is still held.
     * It never brings the lock's end forward.
     *
     * @throws Lost|Unavailable
     */
    public function renew(int|float|null $ttl = null): void
    {
        $this->server->call('renew', ['handle' => $this->handle] + ($ttl === null ? [] : ['ttl' => $ttl]));
    }

    /**
     * Does nothing in a forked child.
     *
     * @throws Lost|Unavailable
     */
    public function release(): void
    {
        $this->end([]);
    }

    /**
     * @internal
     * @param array<string, string> $outcome
     */
    public function end(array $outcome): void
    {
        if (!$this->isInherited()) {
            $this->server->call('release', ['handle' => $this->handle] + $outcome);
        }
    }
}

/**
 * Times are seconds. The options of acquire, withLock and once are those of the HTTP API:
 * ttl, wait, owner, shared, limit, mixed_limits, also, keep and rerun.
 */
final class Client
{
    private Connector $server;
    /** @var array<string, Lease> */
    private array $held = [];
    private bool $useRenewer = true;

    /**
     * @param ?string $url by default $HOLDFAST_URL, or else http://127.0.0.1:7117
     * @param ?string $token by default $HOLDFAST_SERVE_TOKEN, unless $url is given
     * @param array<string, mixed> $tls PHP's SSL context options, such as cafile
     * @param bool $renewer false ties the locks of withLock and once to a connection, and starts no process
     */
    public function __construct(
        #[\SensitiveParameter] ?string $url = null,
        #[\SensitiveParameter] ?string $token = null,
        float $timeout = 10,
        #[\SensitiveParameter] array $tls = [],
        bool $renewer = true,
    ) {
        if ($url === null) {
            $url = trim((string) getenv('HOLDFAST_URL')) ?: 'http://127.0.0.1:7117';
            $token ??= (string) getenv('HOLDFAST_SERVE_TOKEN');
        }
        $this->server = new Connector($url, $token, $timeout, $tls);
        $this->useRenewer = $renewer;
    }

    /**
     * Takes a lock that ends after $expire unless it is unlocked sooner. Returns false if it is busy.
     *
     * @param string|int|\Stringable $key
     * @param int|float|string $expire
     * @param int|float|string $wait
     * @throws Unavailable|Invalid
     */
    public function lock($key, $expire = 5, $wait = 0): bool
    {
        try {
            $this->held[(string) $key] = $this->acquire((string) $key, ['ttl' => $expire, 'wait' => $wait]);
            return true;
        } catch (Busy) {
            return false;
        }
    }

    /**
     * Releases the lock that this object took. Returns false if it took none, or that has expired.
     *
     * @param string|int|\Stringable $key
     * @throws Unavailable
     */
    public function unlock($key): bool
    {
        $lease = $this->held[(string) $key] ?? null;
        try {
            $lease?->release();
        } catch (Lost) {
            $lease = null;
        }
        unset($this->held[(string) $key]);
        return $lease !== null && !$lease->isInherited();
    }

    /**
     * Returns the fencing token of the lock that this object took, or null.
     *
     * @param string|int|\Stringable $key
     */
    public function token($key): ?int
    {
        return ($this->held[(string) $key] ?? null)?->token;
    }

    /**
     * Takes a lock that lasts for its TTL unless it is renewed.
     *
     * @param array<string, mixed> $options
     * @throws Busy|Unavailable|Invalid
     */
    public function acquire(string $name, array $options = []): Lease
    {
        return new Lease($this->server, $this->server->call('acquire', self::request($name, $options)));
    }

    /**
     * Renews the lock that a lease's handle names, and returns it as this process's own.
     *
     * @throws Lost|Unavailable|Invalid
     */
    public function resume(#[\SensitiveParameter] string $handle, int|float|null $ttl = null): Lease
    {
        $request = ['handle' => $handle] + ($ttl === null ? [] : ['ttl' => $ttl]);
        return new Lease($this->server, $this->server->call('renew', $request));
    }

    /**
     * Releases the lock that a lease's handle names.
     *
     * @throws Lost|Unavailable|Invalid
     */
    public function release(#[\SensitiveParameter] string $handle): void
    {
        $this->server->call('release', ['handle' => $handle]);
    }

    /**
     * Returns who holds a name and who waits for it, as the API says.
     *
     * @return array<string, mixed>
     * @throws Unavailable|Invalid
     */
    public function status(string $name): array
    {
        return $this->server->call('status?name=' . rawurlencode($name), null);
    }

    /**
     * Revokes a name's holders, or the one with $token, and returns whether there was any. With $now the
     * name is free at once, although they may still be working. The server must run with --allow-break.
     *
     * @throws Unavailable|Invalid
     */
    public function break(string $name, ?int $token = null, bool $now = false): bool
    {
        try {
            $request = ['name' => $name, 'now' => $now] + ($token === null ? [] : ['token' => (string) $token]);
            return $this->server->call('break', $request)['holders'] !== [];
        } catch (Busy) {
            return false;
        }
    }

    /** Returns a name for any key of a framework's: the key itself, or a hash of one that is no name. */
    public static function nameFor(string $key): string
    {
        $isName = $key !== '' && strlen($key) <= 512 && preg_match('/^\P{Cc}+$/Du', $key) === 1;
        return $isName ? $key : 'sha256:' . hash('sha256', $key);
    }

    /**
     * Calls $work(Lease) under a lock and returns what it returns. The lock is renewed while this
     * process lives, and freed if it dies. Programs and forks that it starts have no part in that.
     *
     * @param array<string, mixed> $options
     * @throws Lost after $work, if the lock did not last or the server cannot say that it did
     * @throws Busy|Unavailable|Invalid only before $work
     */
    public function withLock(string $name, callable $work, array $options = []): mixed
    {
        [$lease, $stopRenewing] = $this->takeRenewed(self::request($name, $options));
        try {
            try {
                $value = $work($lease);
            } catch (\Throwable $failure) {
                self::endAfterFailure($lease, []);
                throw $failure;
            }
            try {
                $lease->release();
            } catch (Unavailable $outage) {
                throw new Lost("the work ran, but its lock may not have lasted: {$outage->getMessage()}", 0, $outage);
            }
            return $value;
        } finally {
            $stopRenewing();
        }
    }

    /**
     * Calls $work(Lease) unless it was done under this name within the last $keep, and returns its
     * result or the stored one, as it comes back from JSON. $repeat says which.
     *
     * An \Exception from $work is a definite failure, after which the next caller runs it. The name
     * is refused as unknown after the death of this process, an \Error, an UnknownOutcome, or an
     * exception of the network after a request may have left, which is thrown inside an
     * UnknownOutcome. Work that knows better wraps its exception in a Failed.
     *
     * @param array<string, mixed> $options
     * @throws UnknownOutcome|ResultTooLarge|Busy|Unavailable|Invalid
     */
    public function once(
        string $name,
        int|float|string $keep,
        callable $work,
        array $options = [],
        ?bool &$repeat = null,
    ): mixed {
        $repeat = false;
        try {
            [$lease, $stopRenewing] = $this->takeRenewed(['once' => $keep] + self::request($name, $options));
        } catch (AlreadyDone $done) {
            $repeat = true;
            return self::decodeResult($done->result);
        }
        try {
            try {
                $value = $work($lease);
            } catch (\Throwable $failure) {
                $unknown = Doubt::remainsAfter($failure);
                self::endAfterFailure($lease, ['outcome' => $unknown ? 'unknown' : 'failed']);
                throw $unknown && $failure instanceof \Exception && !$failure instanceof UnknownOutcome
                    ? new UnknownOutcome("the work may have happened: {$failure->getMessage()}", 0, $failure)
                    : $failure;
            }
            return self::complete($lease, $value);
        } finally {
            $stopRenewing();
        }
    }

    /**
     * @param array<string, mixed> $request
     * @return array{Lease, \Closure(): mixed} the lease, and what stops its renewal
     */
    private function takeRenewed(array $request): array
    {
        $renewer = $this->useRenewer ? Renewer::lend($this->server) : null;
        if ($renewer === null) {
            [$connection, $grant] = $this->server->open('hold', $request);
            return [new Lease($this->server, $grant), fn (): bool => fclose($connection)];
        }
        try {
            $grant = $this->server->call('acquire', $request);
            $lease = new Lease($this->server, $grant);
        } catch (Exception $refusal) {
            $renewer->giveBack();
            throw $refusal;
        }
        $renewer->start($lease->handle, (float) ($grant['left_seconds'] ?? 0));
        return [$lease, $renewer->giveBack(...)];
    }

    private static function complete(Lease $lease, mixed $value): mixed
    {
        $result = json_encode($value, JSON_PRESERVE_ZERO_FRACTION | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES);
        $unstorable = $result === false ? json_last_error_msg() : null;
        try {
            // One byte over the limit tells the server as much as all of them.
            $stored = base64_encode(substr((string) $result, 0, 64 * 1024 + 1));
            $lease->end(['outcome' => 'done', 'result_base64' => $stored]);
        } catch (Lost | Unavailable $e) {
            throw new UnknownOutcome("the work ran but may not have been recorded: {$e->getMessage()}", 0, $e);
        }
        if ($unstorable !== null) {
            throw new Invalid("the work is done, but its result has no JSON form: $unstorable");
        }
        return self::decodeResult($result);
    }

    /** A result that another language stored, and that is not JSON, comes back as a string. */
    private static function decodeResult(string $result): mixed
    {
        $value = json_decode($result, true);
        return json_last_error() === JSON_ERROR_NONE || $result === '' ? $value : $result;
    }

    /** @param array<string, string> $outcome */
    private static function endAfterFailure(Lease $lease, array $outcome): void
    {
        try {
            $lease->end($outcome);
        } catch (Exception) {
            // The work's own exception is the one to report, and the lock ends with its renewal.
        }
    }

    /**
     * @param array<string, mixed> $options
     * @return array<string, mixed>
     */
    private static function request(string $name, array $options): array
    {
        if (isset($options['once'])) {
            throw new Invalid('run-once work needs the method once(), which records its outcome');
        }
        return ['name' => $name] + $options + ['owner' => sprintf('php %d on %.200s', getmypid(), gethostname())];
    }
}

/** @internal Reads the exception of run-once work. */
final class Doubt
{
    /** What HTTP clients throw when no whole response came. */
    private const NETWORK_TYPES = [
        'Psr\Http\Client\NetworkExceptionInterface',
        'Symfony\Contracts\HttpClient\Exception\TransportExceptionInterface',
        'Illuminate\Http\Client\ConnectionException',
    ];
    // PHP's streams, cURL and the database drivers tell the two cases apart only in words. Without
    // cURL, Guzzle says "Connection refused for URI" of every failure.
    private const NEVER_LEFT = '/cURL error (1|3|5|6|7|35|51|58|60|77):|Connection refused(?! for URI)|getaddrinfo'
        . '|(Could not|Couldn.t|Unable to) (resolve|connect)|Failed to connect|Resolving timed out'
        . '|Connection timed out after \d|No route to host|Network is unreachable|\[2002\]'
        . '|SSL certificate problem|certificate verify failed/i';
    private const MAY_HAVE_LEFT = '/cURL error \d|timed out|Connection reset|Broken pipe|Empty reply from server'
        . '|HTTP request failed!\s*$|server has gone away|Lost connection|closed the connection unexpectedly'
        . '|read error on connection|Error Fetching http headers/i';

    /** Whether the work may have happened, in spite of $failure. */
    public static function remainsAfter(\Throwable $failure): bool
    {
        $chain = [];
        for ($e = $failure; $e !== null; $e = $e->getPrevious()) {
            if ($e instanceof UnknownOutcome || $failure instanceof \Error) {
                return true;
            }
            $chain[] = $e;
        }
        $doubt = false;
        foreach ($chain as $e) {
            if ($e instanceof Failed || preg_match(self::NEVER_LEFT, $e->getMessage()) === 1) {
                return false;
            }
            $doubt = $doubt || preg_match(self::MAY_HAVE_LEFT, $e->getMessage()) === 1
                || array_filter(self::NETWORK_TYPES, fn (string $type): bool => $e instanceof $type) !== [];
        }
        return $doubt;
    }
}

/**
 * @internal A second PHP process that renews one lock at a time for this one.
 *
 * PHP cannot renew while it works. An open connection can stand for the process, but programs that
 * it starts inherit that, a fork can close it, and a proxy can cut it. The renewer instead watches
 * the process itself, and makes a short request for each renewal.
 */
final class Renewer
{
    /** @var array<string, list<self>> by the process that started them, and the use of TLS */
    private static array $idle = [];
    private static bool $broken = false;

    /**
     * @param resource $process
     * @param resource $orders
     * @param resource $replies
     */
    private function __construct(private string $pool, private $process, private $orders, private $replies)
    {
    }

    /** Returns a renewer that has just answered, or null if none can be started here. */
    public static function lend(Connector $server): ?self
    {
        $pool = self::poolFor($server);
        self::$idle[$pool] ??= [];
        while (($renewer = array_pop(self::$idle[$pool])) !== null) {
            if ($renewer->prepare($server)) {
                return $renewer;
            }
        }
        $allowed = function_exists('proc_open') && function_exists('proc_get_status');
        if (self::$broken || !$allowed || PHP_OS_FAMILY === 'Windows') {
            return null;
        }
        $renewer = self::launch($server);
        if ($renewer?->prepare($server)) {
            return $renewer;
        }
        self::$broken = true;
        error_log('Holdfast: cannot run ' . self::interpreter() . ' to renew locks, so they are tied to connections');
        return null;
    }

    public function start(string $handle, float $left): void
    {
        $this->send(['handle' => $handle, 'left' => $left]);
    }

    /** Stops the renewal, unless a forked child calls it. */
    public function giveBack(): void
    {
        if (str_starts_with($this->pool, getmypid() . ' ') && $this->send([])) {
            self::$idle[$this->pool][] = $this;
        }
    }

    private static function poolFor(Connector $server): string
    {
        return getmypid() . ($server->usesTls() ? ' tls' : ' plain');
    }

    private static function interpreter(): string
    {
        if (PHP_SAPI === 'cli' || PHP_SAPI === 'cli-server') {
            return PHP_BINARY;
        }
        $versioned = PHP_BINDIR . '/php' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        return @is_executable($versioned) ? $versioned : PHP_BINDIR . '/php';
    }

    private static function launch(Connector $server): ?self
    {
        $files = [['pipe', 'r'], ['socket'], ['null']];
        // It must not keep this process's files and connections open.
        foreach (@scandir('/dev/fd') ?: [] as $fd) {
            if (is_numeric($fd) && $fd > 2) {
                $files[(int) $fd] = ['null'];
            }
        }
        // Without php.ini it starts faster, but TLS may need an extension.
        $settings = $server->usesTls()
            ? ['-d', 'openssl.cafile=' . ini_get('openssl.cafile'), '-d', 'openssl.capath=' . ini_get('openssl.capath')]
            : ['-n'];
        // The shell leaves it an orphan, for which no pcntl_wait() of the script waits. Signals to
        // the whole group are the script's to act on.
        $process = @proc_open([
            '/bin/sh', '-c', 'trap "" HUP INT QUIT TERM USR1 USR2; exec 3<&0; "$@" <&3 3<&- &', 'sh',
            self::interpreter(), ...$settings, '-d', 'display_errors=stderr',
            '-r', 'require $argv[1]; Holdfast\Renewal::serve();', __FILE__,
        ], $files, $pipes);
        if ($process === false) {
            return null;
        }
        while (proc_get_status($process)['running']) { // which collects the shell
            usleep(200);
        }
        stream_set_timeout($pipes[1], 10);
        return new self(self::poolFor($server), $process, $pipes[0], $pipes[1]);
    }

    private function prepare(Connector $server): bool
    {
        return $this->send(['pid' => getmypid(), 'server' => $server->arguments()])
            && @fgets($this->replies) === "ready\n";
    }

    /** @param array<string, mixed> $order */
    private function send(#[\SensitiveParameter] array $order): bool
    {
        $line = json_encode($order);
        return $line !== false && @fwrite($this->orders, "$line\n") === strlen($line) + 1;
    }
}

/** @internal What runs in a renewer's process. */
final class Renewal
{
    private const WATCH_PERIOD = 0.1;

    public static function serve(): void
    {
        $renewal = null;
        while (is_array($order = json_decode((string) fgets(STDIN), true))) {
            if (isset($order['server'])) {
                $renewal = new self($order['server'], $order['pid'], self::identityOf($order['pid']));
                echo "ready\n";
            } elseif (isset($order['handle']) && !$renewal?->keep($order['handle'], $order['left'])) {
                return;
            }
        }
    }

    /** @param array{url: string, token: string, timeout: float, tls: array<string, mixed>} $server */
    private function __construct(private array $server, private int $holder, private string $identity)
    {
    }

    /** Renews until it is told to stop. If the holder ends first, it releases and returns false. */
    private function keep(string $handle, float $ttl): bool
    {
        $ttl = max($ttl, 0.1);
        $due = self::now() + $ttl / 3;
        // The pipe closes with the script, unless a fork has it too.
        while (self::identityOf($this->holder) === $this->identity) {
            if (self::orderComes(min($due - self::now(), self::WATCH_PERIOD))) {
                if (fgets(STDIN) !== false) {
                    return true;
                }
                break;
            }
            if (($sent = self::now()) >= $due) {
                $due = $sent + match ($this->call('renew', $handle, max($ttl / 3, 1))) {
                    null => $ttl / 3,
                    Lost::class => INF,
                    default => min($ttl / 10, 0.5),
                };
            }
        }
        $this->call('release', $handle, INF);
        return false;
    }

    /** Returns the class of the exception, if there is one. */
    private function call(string $route, string $handle, float $longest): ?string
    {
        $arguments = ['timeout' => min($this->server['timeout'], $longest)] + $this->server;
        try {
            (new Connector(...$arguments))->call($route, ['handle' => $handle]);
            return null;
        } catch (Exception $e) {
            return $e::class;
        }
    }

    /** Returns a text that changes when a process dies, if this system can tell. */
    private static function identityOf(int $pid): string
    {
        $stat = @file_get_contents("/proc/$pid/stat");
        if (!$stat) {
            return function_exists('posix_getpgid') && posix_getpgid($pid) !== false ? 'alive' : '';
        }
        $fields = explode(' ', substr($stat, (int) strrpos($stat, ')') + 2));
        [$state, $startTime] = [$fields[0], $fields[19]];
        return $state === 'Z' || $state === 'X' ? '' : $startTime;
    }

    private static function orderComes(float $within): bool
    {
        [$streams, $none] = [[STDIN], null];
        return @stream_select($streams, $none, $none, 0, (int) (max($within, 0) * 1e6)) > 0;
    }

    private static function now(): float
    {
        return hrtime(true) / 1e9;
    }
}

/** @internal Speaks HTTP/1.0, whose responses are never chunked, over a plain socket. */
final class Connector
{
    private string $address;
    private string $head;
    private string $basePath;
    /** @var array<string, mixed> */
    private array $tls;
    /**
     * Secrets are kept outside the objects, where no dump, export or serialization finds them.
     *
     * @var \WeakMap<self, array{token: string, tls: array<string, mixed>}>|null
     */
    private static ?\WeakMap $secrets = null;

    /** @param array<string, mixed> $tls */
    public function __construct(
        #[\SensitiveParameter] string $url,
        #[\SensitiveParameter] ?string $token,
        private float $timeout,
        #[\SensitiveParameter] array $tls,
    ) {
        $parts = parse_url(trim($url)) ?: [];
        $scheme = strtolower($parts['scheme'] ?? '');
        $plain = !isset($parts['user']) && preg_match('/\s/', trim($url)) === 0;
        if (!in_array($scheme, ['http', 'https'], true) || !isset($parts['host']) || !$plain) {
            throw new Invalid('the URL must be that of `holdfast serve`, such as http://127.0.0.1:7117');
        }
        $token = trim($token ?? '');
        if (preg_match('/[^!-~]/', $token)) {
            throw new Invalid('the token must be ASCII with no spaces');
        }
        $host = $parts['host'] . ':' . ($parts['port'] ?? ($scheme === 'https' ? 443 : 80));
        $this->address = ($scheme === 'https' ? 'tls://' : 'tcp://') . $host;
        $this->basePath = rtrim($parts['path'] ?? '', '/');
        $this->head = "Host: $host\r\nContent-Type: application/json\r\n";
        $this->tls = array_diff_key($tls, ['passphrase' => true]);
        self::$secrets ??= new \WeakMap();
        self::$secrets[$this] = ['token' => $token, 'tls' => $tls];
    }

    /** A connector that the first release serialized has the token in its $head. */
    public function __wakeup(): void
    {
        if (preg_match('/^(.*)Authorization: Bearer (\S+)\r\n$/s', $this->head, $found) === 1) {
            self::$secrets ??= new \WeakMap();
            [$this->head, self::$secrets[$this]] = [$found[1], ['token' => $found[2], 'tls' => $this->tls]];
        }
    }

    public function usesTls(): bool
    {
        return str_starts_with($this->address, 'tls://');
    }

    /**
     * Returns what makes a connector like this one. One that was unserialized has no secrets of its
     * own, and takes those of a client of the same server.
     *
     * @return array{url: string, token: string, timeout: float, tls: array<string, mixed>}
     */
    public function arguments(): array
    {
        $secrets = self::$secrets[$this] ?? null;
        foreach ($secrets === null ? self::$secrets ?? [] : [] as $other => $theirs) {
            if ($other->address === $this->address && $other->basePath === $this->basePath) {
                $secrets = $theirs;
            }
        }
        $url = ($this->usesTls() ? 'https' : 'http') . strstr($this->address, '://') . $this->basePath;
        return ['url' => $url, 'timeout' => $this->timeout] + ($secrets ?? ['token' => '', 'tls' => $this->tls]);
    }

    /**
     * @param ?array<string, mixed> $request
     * @return array<string, mixed>
     */
    public function call(string $route, ?array $request): array
    {
        [$connection, $answer] = $this->open($route, $request);
        fclose($connection);
        return $answer;
    }

    /**
     * Returns the open connection and the first line of a successful response.
     *
     * @param ?array<string, mixed> $request
     * @return array{resource, array<string, mixed>}
     */
    public function open(string $route, ?array $request): array
    {
        $wait = $request['wait'] ?? 0;
        if (!is_numeric($wait)) {
            throw new Invalid('wait must be a number of seconds');
        }
        $body = $request === null ? '' : json_encode($request);
        if ($body === false) {
            throw new Invalid('names and options must be UTF-8: ' . json_last_error_msg());
        }

        ['token' => $token, 'tls' => $tls] = $this->arguments();
        $context = stream_context_create(['ssl' => $tls]);
        $connection = @stream_socket_client($this->address, $errno, $error, $this->timeout, STREAM_CLIENT_CONNECT, $context);
        if ($connection === false) {
            throw new Unavailable("cannot connect to $this->address: " . ($error ?: 'the TLS handshake failed'));
        }
        $patience = $this->timeout + max(0, min((float) $wait, 3600));
        stream_set_timeout($connection, (int) $patience, (int) (fmod($patience, 1) * 1e6));
        $head = $this->head . ($token === '' ? '' : "Authorization: Bearer $token\r\n") . 'Content-Length: ' . strlen($body);
        $caller = sprintf("Holdfast-Host: %s\r\nHoldfast-Pid: %d\r\n", rawurlencode((string) gethostname()), getmypid());
        $method = $request === null ? 'GET' : 'POST';
        @fwrite($connection, "$method $this->basePath/v1/$route HTTP/1.0\r\n$caller$head\r\n\r\n$body");

        $line = @fgets($connection);
        $status = (int) substr((string) $line, 9, 3);
        while ($line !== false && trim($line) !== '') {
            $line = @fgets($connection);
        }
        $answer = $line === false ? null : json_decode((string) @fgets($connection), true);
        if ($status === 200 && is_array($answer)) {
            return [$connection, $answer];
        }
        fclose($connection);
        throw $this->exceptionFor($status, is_array($answer) ? $answer : []);
    }

    /**
     * Goes by the code and never the status, so that a proxy's error cannot read as busy.
     *
     * @param array<string, mixed> $problem
     */
    private function exceptionFor(int $status, array $problem): Exception
    {
        $detail = (string) ($problem['detail'] ?? ($status === 0 ? "no answer from $this->address" : "$this->address answered $status"));
        return match ($problem['code'] ?? null) {
            'busy', 'changed' => new Busy($detail),
            'lost' => new Lost($detail),
            'invalid', 'too-large' => new Invalid($detail),
            'unknown-outcome' => new UnknownOutcome($detail),
            'result-too-large' => new ResultTooLarge($detail),
            'done' => empty($problem['result_too_large'])
                ? new AlreadyDone($detail, base64_decode($problem['result_base64'] ?? ''))
                : new ResultTooLarge("$detail, and its result was too large to store"),
            default => new Unavailable($detail),
        };
    }
}
