import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def test_generated_requests_get_documented_answers(client, task_url):
    sheet = client.post(
        "/v1/sheets?name=a.csv", content="text,label\na card,x\na login,y\na parcel,\n"
    ).json()["id"]
    client.patch(f"/v1/sheets/{sheet}", json={"labels_from": "label"})
    ids = {"tasks": task_url.rpartition("/")[2], "sheets": sheet}
    schema = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    succeeded = set()

    def fuzz(operation, mode):
        @settings(
            max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck), database=None
        )
        @given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
        def send(case, draw):
            if "{id}" in operation.path and draw < 3:  # A random id would get no further than 404.
                case.path_parameters = {"id": ids[operation.path.split("/")[2]]}
            if case.call_and_validate(checks=CHECKS).status_code < 300:
                succeeded.add(operation.label)

        send()

    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        fuzz(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE)
    assert {"POST /v1/tasks/{id}/predict", "PATCH /v1/sheets/{id}"} <= succeeded
