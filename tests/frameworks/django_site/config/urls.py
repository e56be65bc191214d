from django.contrib import admin
from django.urls import include, path
from shop import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("ops/firm/", include("firm_contrib.django.urls")),
    path("order/<name>", views.order),
    path("note", views.note),
    path("result/<result_id>", views.result),
    path("visits", views.visits),
]
