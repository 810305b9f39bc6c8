//go:build unix

package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// StartPHPSite serves a directory with nginx and PHP-FPM, set up as PHP sites
// usually are, and returns its URL. Each env is NAME=value, for the scripts.
func StartPHPSite(o Owner, root string, env ...string) string {
	o.Helper()
	dir, fpmAddr := Dir(o), Addr(Port(o))
	Run(o, Command{
		Path: Program(o, "php-fpm", "/usr/sbin/php-fpm*"),
		Args: []string{"--nodaemonize", "--allow-to-run-as-root", "--fpm-config", writeConfig(o, dir, "fpm.conf", fmt.Sprintf(`
[global]
error_log = %s/fpm.log
[site]
listen = %s
pm = static
pm.max_children = 16
clear_env = no
request_terminate_timeout = 60
`, dir, fpmAddr))},
		Env: env, Ready: Listening(fpmAddr),
	})

	_, url := StartNginx(o, strings.NewReplacer("ROOT", root, "FPM", fpmAddr).Replace(`
root "ROOT";
client_max_body_size 8m;
location / { rewrite ^ /index.php last; }
location ~ \.php(/|$) {
	fastcgi_split_path_info ^(.+?\.php)(/.*)$;
	fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
	fastcgi_param QUERY_STRING $query_string;
	fastcgi_param REQUEST_METHOD $request_method;
	fastcgi_param REQUEST_URI $request_uri;
	fastcgi_param SCRIPT_NAME $fastcgi_script_name;
	fastcgi_param PATH_INFO $fastcgi_path_info;
	fastcgi_param SERVER_PROTOCOL $server_protocol;
	fastcgi_param CONTENT_TYPE $content_type;
	fastcgi_param CONTENT_LENGTH $content_length;
	fastcgi_pass FPM;
}`))
	return url
}

// StartNginx runs nginx with the directives of one server block, and returns its URL.
func StartNginx(o Owner, directives string) (*Process, string) {
	o.Helper()
	dir, addr := Dir(o), Addr(Port(o))
	return Run(o, Command{
		Path: Program(o, "nginx"),
		Args: []string{"-e", "stderr", "-p", dir, "-c", writeConfig(o, dir, "nginx.conf", fmt.Sprintf(`
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 2048; }
http {
	access_log off;
	client_body_temp_path body;
	fastcgi_temp_path fastcgi;
	proxy_temp_path proxy;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;
	server {
		listen %s;
		%s
	}
}
`, addr, directives))},
		Ready: Listening(addr),
	}), "http://" + addr
}

func writeConfig(o Owner, dir, name, text string) string {
	o.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		o.Fatalf("%v", err)
	}
	return path
}
