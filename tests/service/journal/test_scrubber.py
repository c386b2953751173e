"""After an erasure no file of the log holds the id."""

from tests.support.servers import eventually

ID = "someone-who-asked-to-be-forgotten"


def holding_it(butfor):
    return [
        file.name for file in butfor.settings["home"].rglob("*") if file.is_file() and ID.encode() in file.read_bytes()
    ]


def visit(service, times):
    for n in range(times):
        for user_id in ID, f"another {n}":
            service.recommend(user_id)
            service.feedback(*[{"user_id": user_id, "anonymous_id": f"{user_id}'s phone", "type": "view"}] * 5)


def test_not_sqlites_wal_nor_the_spools_nor_what_was_set_aside(shop):
    shop.sql("CREATE TRIGGER no BEFORE INSERT ON events WHEN new.type = 'odd' BEGIN SELECT raise(ABORT, 'no'); END")
    with shop.serve() as service:
        visit(service, 100)
        service.feedback({"user_id": ID, "type": "odd"})
        eventually(lambda: service.metric("spool_set_aside"))
        assert {"butfor.db-wal", "spool.db-wal", "set-aside.db-wal"} <= set(holding_it(shop))
        with shop.opened() as (_, database), database.read() as reader:
            reader.exec_driver_sql("SELECT count(*) FROM events")
            assert service.http.delete(f"/v1/users/{ID}").status_code == 204
            assert "butfor.db-wal" in holding_it(shop)  # which this reader still needs
        eventually(lambda: not holding_it(shop))

        visit(service, 5)
        assert service.http.delete(f"/v1/users/{ID}").status_code == 204
        eventually(lambda: not holding_it(shop))
