<?php

$path = explode('/', trim(urldecode(parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH) ?? ''), '/'));
$given = json_decode(file_get_contents('php://input'), true) ?? $_REQUEST;
if ($path === ['redeem']) {
    echo 'saw ', $given['code'] ?? '';
} elseif ($path === ['order']) {
    echo 'saw ', $given['order']['code'] ?? '';
} elseif ($path[0] === 'coupons' && count($path) === 2) {
    echo 'saw ', $path[1];
} elseif ($path === ['spend'] && file_exists($record = getenv('DATA') . '/' . $given['code'])) {
    echo 'used';
} elseif ($path === ['spend']) {
    usleep(300000);
    touch($record);
    echo 'redeemed';
}
