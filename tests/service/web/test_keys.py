import json


def test_each_route_takes_its_key_and_no_key_is_logged(shop):
    with shop.serve(api_key="api-sécret", admin_key="admin-secret") as service:

        def status(method, path, key):
            headers = {"Authorization": f"Bearer {key}".encode()}
            return service.http.request(method, path, json={"user_id": "u"}, headers=headers).status_code

        keys = "wrong", "api-sécret", "admin-secret"
        assert [status("POST", "/v1/recommendations", key) for key in keys] == [401, 200, 200]
        assert [status("GET", "/v1/lift", key) for key in keys] == [401, 403, 200]
        assert [status("DELETE", "/v1/users/u", key) for key in keys] == [401, 403, 204]
        assert [status("GET", "/dashboard", key) for key in keys] == [401, 401, 200]
        assert {
            status("GET", path, "none") for path in ("/metrics", "/healthz", "/readyz", "/docs", "/openapi.json")
        } == {200}
        assert service.http.get("/v1/lift", auth=("me", "admin-secret")).status_code == 401
        assert "cret" not in service.log
        assert all("level" in json.loads(line) for line in service.log.splitlines())
