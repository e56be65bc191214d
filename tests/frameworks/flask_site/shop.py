import os

from flask import Flask, current_app, request
from flask_login import LoginManager, UserMixin, current_user
from flask_sqlalchemy import SQLAlchemy

from firm_audit import AuditLog
from firm_contrib.flask import Firm
from firm_queue import Queue

db, queue, audit = SQLAlchemy(), Queue(), AuditLog()
firm = Firm(queue, audit)


class Order(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    state = db.Column(db.String(20), default="new")


class User(UserMixin):
    def __init__(self, name):
        self.id = name


audit.track(Order)


@queue.job
def ship(order_id):
    db.session.get(Order, order_id).state = "shipped"
    db.session.commit()
    return current_app.config["CARRIER"]


@queue.job
async def carrier():
    return current_app.config["CARRIER"]


@queue.job(timeout=60)
def isolated():
    return db.session.query(Order).count()


def load_user(request):
    if (name := request.headers.get("user")) == "bob":
        audit.record("user.seen", data=name, conn=db.session)
    return User(name) if name else None


def create_app():
    app = Flask(__name__)
    app.config.update(
        SQLALCHEMY_DATABASE_URI=os.environ["SHOP_URL"], CARRIER="pigeon", SECRET_KEY="x"
    )
    db.init_app(app)
    LoginManager(app).request_loader(load_user)
    app.before_request(lambda: request.values.get("language") and None)  # it reads the form
    firm.init_app(app)
    firm.mount_dashboard(app, auth=lambda: current_user.get_id() == "ann" and "ann")
    with app.app_context():
        db.create_all()
        db.engine.dispose()

    @app.post("/orders")
    def order():
        db.session.add(order := Order())
        db.session.flush()
        job = ship.using(conn=db.session).enqueue(order.id)
        if "refused" not in request.args:
            db.session.commit()
        return job.id

    return app
