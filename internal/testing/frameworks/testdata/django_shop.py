import json
import os
import pathlib
import time

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path, re_path


def params(request):
    if request.content_type == "application/json":
        return json.loads(request.body)
    return request.POST or request.GET


def order(request):
    given = params(request)
    return HttpResponse(f"saw {given.get('order[code]') or given['order']['code']}")


def spend(request):
    record = pathlib.Path(os.environ["DATA"], request.GET["code"])
    if record.exists():
        return HttpResponse("used")
    time.sleep(0.3)
    record.touch()
    return HttpResponse("redeemed")


urlpatterns = [
    re_path(r"^redeem/?$", lambda request: HttpResponse(f"saw {params(request).get('code')}")),
    path("coupons/<code>", lambda request, code: HttpResponse(f"saw {code}")),
    path("order", order),
    path("spend", spend),
]

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
app = get_wsgi_application()
