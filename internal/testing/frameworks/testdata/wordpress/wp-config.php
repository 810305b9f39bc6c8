<?php

define('DB_NAME', 'holdfast');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', getenv('DATABASE'));
define('WP_HOME', 'http://shop.example');
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';

require_once ABSPATH . 'wp-settings.php';
