<?php

define('WP_INSTALLING', true);
require __DIR__ . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

wp_install('Shop', 'admin', 'admin@shop.example', false);
$wp_rewrite->set_permalink_structure('/%postname%/');
flush_rewrite_rules(false);
echo 'installed';
