from django.contrib.auth.models import User
from django.db import models

from firm_contrib.django import track


class Tag(models.Model):
    name = models.CharField(max_length=20)


@track(exclude=["card_number"], redact=["details.pin"])
class Order(models.Model):
    name = models.CharField(max_length=50)
    state = models.CharField(max_length=20, db_default="new")
    total = models.DecimalField(max_digits=8, decimal_places=2, default=0)
    details = models.JSONField(null=True)
    card_number = models.CharField(max_length=20, default="")
    tags = models.ManyToManyField(Tag, related_name="orders")


class OpenOrder(Order):
    class Meta:
        proxy = True


class GiftOrder(Order):
    greeting = models.CharField(max_length=50)


@track
class OrderLine(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)


@track
class Token(models.Model):
    key = models.CharField(max_length=40, primary_key=True)


track(User)
