import pytest

from nccl_sweep.components.launch.manifests.render import render
from nccl_sweep.components.model.loading import load_config, parse_config, preset_names
from tests.support.manifests import MPIRUN, env, mpijob, pytorchjob, saved
from tests.unit.lint.test_lint import PUBLIC, found, public_manifest


@pytest.fixture
def init(invoke, tmp_path):
    def run(objects):
        result = invoke("init", "--from", saved(objects, tmp_path))
        assert result.returncode == 0, result.stderr
        return parse_config(result.stdout, "written"), result.stdout

    return run


def test_what_worked_is_kept_and_mistakes_and_secrets_are_not(init):
    variables = env(
        NCCL_IB_HCA="mlx5_*", NCCL_IB_GID_INDEX="3", NCCL_TOPO_FILE="/topo/a.xml", NCCL_DEBUG="INFO",
        HF_TOKEN="hunter2", NCCL_UPLOAD_TOKEN="hunter2", DATABASE="x://me:hunter2@db", SHY="hunter2",
        NCCL_IB_SL="$(SHY)", LD_LIBRARY_PATH="/opt/plugin:$LD_LIBRARY_PATH",
    )  # fmt: skip
    variables.append({"name": "NCCL_IB_TC", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}})
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("topo", "data")]
    toleration = {"key": "pool", "operator": "Exists"}
    config, text = init(
        pytorchjob(
            "python train.py --token hunter2",
            container={"env": variables, "volumeMounts": mounts},
            devices={"nvidia.com/hostdev": 4, "memory": "64Gi"},
            metadata={"annotations": {"k8s.v1.cni.cncf.io/networks": "net", "note": "hunter2"}},
            volumes=[{"name": "topo", "configMap": {"name": "t"}}, {"name": "data", "hostPath": {"path": "/d"}}],
            nodeSelector={"pool": "gpu", "bad key": "x"},
            tolerations=[toleration],
            imagePullSecrets=[{"name": "registry"}],
        )
    )
    kube = config.kubernetes
    assert (config.launcher, config.fabric, config.nodes.min, kube.gpus_per_node) == ("pytorchjob", "roce", 2, 8)
    assert config.env == {"NCCL_IB_GID_INDEX": "3", "NCCL_TOPO_FILE": "/topo/a.xml"}
    assert kube.env == {"LD_LIBRARY_PATH": "/opt/plugin"}
    assert (kube.image, kube.image_pull_secrets) == ("r.example/train:1.2", ["registry"])
    assert (kube.node_selector, kube.tolerations, kube.resources) == ({"pool": "gpu"}, [toleration], {"memory": "64Gi"})
    assert (kube.rdma.resource, kube.rdma.count, kube.rdma.networks) == ("nvidia.com/hostdev", 4, ["net"])
    assert kube.volume_mounts == mounts[:1]
    assert "hunter2" not in text
    assert all(words in text for words in ("Dropped NCCL_IB_HCA", "HF_TOKEN", "/data", "node_selector.bad key"))


def test_a_run_of_nccl_tests_keeps_its_engine_sizes_and_forwarded_settings(init):
    config, _ = init(mpijob(MPIRUN.replace("-np", "-x FI_PROVIDER=efa -np"), devices={"vpc.amazonaws.com/efa": 32}))
    assert (config.launcher, config.fabric, config.kubernetes.efa.devices) == ("mpijob", "efa", 32)
    assert (config.sweep.engine, config.sweep.max_bytes, config.nccl_tests.folder) == ("nccl-tests", 8 << 30, "/opt/t")
    assert config.env == {"FI_PROVIDER": "efa"}


@pytest.mark.parametrize("preset", [name for name in preset_names() if name != "local"])
def test_a_rendered_preset_comes_back_as_its_launcher_and_fabric(init, preset):
    original = load_config(preset)
    config, _ = init(render(original))
    assert config.launcher == original.launcher
    # A manifest need not say which of the two its RDMA devices speak.
    assert config.fabric in (original.fabric, {"roce": "infiniband", "tcp": "auto"}.get(original.fabric))
    assert render(config)


@pytest.mark.parametrize(
    ("variables", "fabric"),
    [
        ({}, "auto"),
        ({"NCCL_IB_DISABLE": "0"}, "auto"),
        ({"NCCL_IB_DISABLE": "1"}, "tcp"),
        ({"NCCL_NET": "Socket"}, "tcp"),
    ],
)
def test_tcp_is_written_only_where_the_manifest_chose_it(init, variables, fabric):
    assert init(pytorchjob(container={"env": env(**variables)}))[0].fabric == fabric


@pytest.mark.parametrize("name", PUBLIC)
def test_public_manifests_become_configurations_without_their_mistakes(shared, init, tmp_path, name):
    config, _ = init(public_manifest(shared, name))
    assert name.startswith(config.launcher)
    assert config.fabric == next((fabric for fabric in ("efa", "tcpxo") if fabric in name), "infiniband")
    assert {one for one in found(render(config), tmp_path) if one.startswith("fail")} == set()


@pytest.mark.parametrize(
    ("image", "kept"), [("r.example/train:1", "/opt/nccl/lib:/dev/shm/lib"), ("${IMAGE}", "/dev/shm/lib")]
)
def test_library_folders_go_with_their_image(init, image, kept):
    config, _ = init(pytorchjob(container={"image": image, "env": env(LD_LIBRARY_PATH="/opt/nccl/lib:/dev/shm/lib")}))
    assert config.kubernetes.env["LD_LIBRARY_PATH"] == kept


def test_out_never_overwrites(invoke, tmp_path):
    arguments = ("init", "--from", saved(pytorchjob(), tmp_path), "--out", tmp_path / "new.yaml", "--namespace", "ml")
    assert invoke(*arguments).returncode == 0
    assert load_config(str(tmp_path / "new.yaml")).kubernetes.namespace == "ml"
    (tmp_path / "new.yaml").write_text("mine")
    assert invoke(*arguments).returncode == 2
    assert (tmp_path / "new.yaml").read_text() == "mine"


def test_a_missing_kubeconfig_is_bad_input(invoke, tmp_path):
    result = invoke("init", "--kubeconfig", tmp_path / "absent")
    assert result.returncode == 2
    assert "no such kubeconfig" in result.stderr


def test_the_mpirun_is_kept_and_what_the_sweep_needs_otherwise_is_said(init):
    config, text = init(mpijob(f"/opt/mpi/bin/{MPIRUN}".replace("-np", "-x FI_PROVIDER=efa -np")))
    assert config.nccl_tests.mpirun == "/opt/mpi/bin/mpirun" and "requests no vpc.amazonaws.com/efa" in text
    installer = {"image": "r.example/nccl-plugin-gpudirecttcpx-dev:v1"}
    config, text = init(pytorchjob(container=installer, variables={"LD_LIBRARY_PATH": "/opt/theirs"}))
    assert "the plugin's installer" in text and not config.kubernetes.env
