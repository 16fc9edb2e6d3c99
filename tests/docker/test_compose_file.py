import pytest

from tests.docker.compose_file import DOCKER, compose_config, instructions, services_of

SECRETS = {"RAY_AUTH_TOKEN": "the-token", "POSTGRES_PASSWORD": "the-password"}


@pytest.fixture(scope="module")
def services():
    return services_of(**SECRETS)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refused = compose_config(**SECRETS | {missing: ""})
    assert refused.returncode != 0
    assert missing in refused.stderr


def test_a_secret_goes_only_to_the_environments_that_need_it(services):
    def holders(secret):
        return {name for name, service in services.items() if secret in str(service)}

    assert holders("the-token") == {"head", "worker", "gpu-worker"}
    assert holders("the-password") == {"mlflow", "db"}
    assert "the-" not in str([each | {"environment": None} for each in services.values()])


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    published = sorted((port["host_ip"], port["target"]) for port in ports)
    assert published == [("127.0.0.1", 5000), ("127.0.0.1", 8265)]


def test_the_gpu_worker_is_a_worker_with_cuda_and_cards(services):
    cpu, gpu = services["worker"], services["gpu-worker"]
    differing = {key for key in gpu if gpu[key] != cpu.get(key)}
    assert differing == {"profiles", "image", "build", "deploy"}
    assert gpu["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    # Either would stop `--scale`.
    assert not {"container_name", "ports"} & cpu.keys()


def test_a_folder_can_stand_in_for_the_data_volume(tmp_path):
    services = services_of(**SECRETS, DATA_FOLDER=str(tmp_path))
    for name in ("head", "worker"):
        [data] = [each for each in services[name]["volumes"] if each["target"] == "/data"]
        assert (data["type"], data["source"]) == ("bind", str(tmp_path))


def test_the_image_is_not_root_and_its_context_holds_what_it_copies():
    assert instructions("USER") == [["1000"]]
    lines = (DOCKER.parent / ".dockerignore").read_text().splitlines()
    context = {line.removeprefix("!") for line in lines if line.startswith("!")}
    assert all((DOCKER.parent / path).exists() for path in context)
    assert {path for words in instructions("COPY") for path in words[:-1]} <= {".", *context}
