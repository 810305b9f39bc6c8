<?php

use Illuminate\Container\Container;
use Illuminate\Events\Dispatcher;
use Illuminate\Foundation\Http\Middleware\TrimStrings;
use Illuminate\Http\Request;
use Illuminate\Routing\Router;

require 'Illuminate/autoload.php';

Request::enableHttpMethodParameterOverride();
$request = Request::capture();
$router = new Router(new Dispatcher(), new Container());
$router->post('/redeem', fn () => 'saw ' . $request->input('code'));
$router->post('/coupons/{code}', fn ($code) => "saw $code");
$router->post('/order', fn () => 'saw ' . $request->input('order.code'));
$router->post('/spend', function () use ($request) {
    $record = getenv('DATA') . '/' . $request->input('code');
    if (file_exists($record)) {
        return 'used';
    }
    usleep(300000);
    touch($record);
    return 'redeemed';
});
(new TrimStrings())->handle($request, $router->dispatch(...))->send();
