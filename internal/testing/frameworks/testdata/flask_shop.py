import os
import pathlib
import time

from flask import Flask, request

app = Flask(__name__)


def params():
    return request.get_json(silent=True) or request.form or request.args


@app.post("/redeem")
def redeem():
    return f"saw {params().get('code')}"


@app.post("/coupons/<code>")
def coupon(code):
    return f"saw {code}"


@app.post("/order")
def order():
    return f"saw {params().get('order[code]') or params()['order']['code']}"


@app.post("/spend")
def spend():
    record = pathlib.Path(os.environ["DATA"], request.args["code"])
    if record.exists():
        return "used"
    time.sleep(0.3)
    record.touch()
    return "redeemed"
