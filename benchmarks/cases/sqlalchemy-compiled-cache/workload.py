import threading

import sqlalchemy as sa

engine = sa.create_engine(
    "sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False}
)
users = sa.Table(
    "users", sa.MetaData(), sa.Column("id", sa.Integer), sa.Column("flags", sa.Integer)
)
users.create(engine)
lock = threading.Lock()


def job() -> None:
    with lock, engine.connect() as db:
        db.execute(sa.select(users).where(users.c.flags.op("&")(4) != 0)).all()
