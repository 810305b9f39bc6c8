//go:build unix

package manual

import "strings"

// besideServer starts a server that clients find through the environment.
func (r *reader) besideServer() {
	addr := r.freeAddr()
	r.serve("holdfast serve --allow-break --listen "+addr, addr)
	r.env = append(r.env, "HOLDFAST_URL=http://"+addr, "PYTHONDONTWRITEBYTECODE=1")
	r.wantLoopback(r.block)
}

// The stand-in for redeem is a rival, who must find the coupon locked.
const (
	rival     = "holdfast run -n coupon:A true 2>&1"
	turnedOut = "is held"
)

// withFramework runs the block in a script that has the PHP package and one of Debian's frameworks.
func (r *reader) withFramework(autoloader, before, after string) {
	r.besideServer()
	r.write("script.php", `<?php
		require '`+autoloader+`';
		require '`+r.checkout+`/clients/php/Holdfast.php';
		spl_autoload_register(fn ($class) => str_starts_with($class, 'Holdfast\\') && require '`+r.checkout+`/clients/php' . strtr(substr($class, 8), '\\', '/') . '.php');
		function redeem($code) { echo shell_exec('`+rival+`'); }
		$code = 'A';
		`+before+"\n"+r.block+"\n"+after)
	r.run("php script.php", 0, turnedOut)
}

func (r *reader) withLaravel(stores, use string) {
	r.block = "$stores = [" + stores + "];"
	r.withFramework("Illuminate/autoload.php", "use Illuminate\\Support\\Facades\\Cache;", `
		$app = new Illuminate\Foundation\Application(getcwd());
		$app->instance('config', new Illuminate\Config\Repository(['cache' => ['default' => 'holdfast', 'stores' => $stores + ['redis' => ['driver' => 'array']]]]));
		Cache::setFacadeApplication($app);
		$app->register(Illuminate\Cache\CacheServiceProvider::class);
		$app->register(Holdfast\Laravel\ServiceProvider::class);
		`+use)
}

var clientRecipes = []recipe{
	{"docs/python.md", "import", func(r *reader) {
		r.besideServer()
		r.write("script.py", "import os\ncode, user = 'A', 7\ndef redeem(code, token): os.system('"+rival+"')\n"+
			"async def redeem_async(code, token): redeem(code, token)\ndef send_gift(): return 'sent'\n"+r.block)
		r.run("PYTHONPATH='"+r.checkout+"/clients/python' python3 script.py", 0, turnedOut)
	}},

	{"docs/node.md", "import", func(r *reader) {
		r.besideServer()
		r.write("script.mjs", r.block+`import { spawnSync } from "node:child_process";
			function redeem() { console.log(spawnSync("sh", ["-c", "`+rival+`"]).stdout.toString()); }
			function sendGift() { return "sent"; }`)
		r.write("names.cjs", `Object.assign(globalThis, { code: "A", user: 7 });`)
		r.run("mkdir node_modules && ln -s '"+r.checkout+"/clients/node' node_modules/holdfast-lock && node -r ./names.cjs script.mjs", 0, turnedOut)
	}},

	{"docs/php.md", "withLock", func(r *reader) { r.withFramework("Symfony/Component/Lock/autoload.php", "", "") }},
	{"docs/symfony.md", "LockFactory", func(r *reader) { r.withFramework("Symfony/Component/Lock/autoload.php", "", "") }},

	{"docs/laravel.md", "'driver'", func(r *reader) { r.withLaravel(r.block, codeBlocks(r.T, "docs/laravel.md")[1]) }},
	{"docs/laravel.md", "Cache::lock", func(r *reader) {
		r.withLaravel(strings.TrimSpace(codeBlocks(r.T, "docs/laravel.md")[0]), r.block)
	}},
}
