import os
import socket

import psutil
import pytest

from utils.errors import UserError
from utils.run.hardware import network_interface as network


@pytest.fixture
def second_machine(monkeypatch):
    """A launch on two machines. This one's name has a loopback address, as on Debian."""
    launch = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
    monkeypatch.setattr(os, "environ", launch)
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")
    return launch


def test_gloo_gets_the_interface_that_leads_to_the_main_machine(second_machine):
    interfaces = [
        (name, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and not entry.address.startswith("127.")
    ]
    if not interfaces:
        pytest.skip("needs a network interface beside the loopback one")
    interface, address = interfaces[0]
    second_machine["MASTER_ADDR"] = address  # this machine's own
    network.choose_gloo_interface()
    assert second_machine["GLOO_SOCKET_IFNAME"] == interface


def test_a_main_machine_that_knows_only_its_loopback_address_names_the_remedy(second_machine):
    second_machine["MASTER_ADDR"] = "localhost"
    with pytest.raises(UserError, match="GLOO_SOCKET_IFNAME"):
        network.choose_gloo_interface()


@pytest.mark.parametrize(
    "launch",
    [
        {"MASTER_ADDR": "localhost", "GLOO_SOCKET_IFNAME": "ib0"},
        {"MASTER_ADDR": "localhost", "LOCAL_WORLD_SIZE": "2"},
        {"MASTER_ADDR": "127.0.0.1"},
    ],
    ids=["the user has chosen", "one machine", "two launchers on one host"],
)
def test_other_launches_are_left_as_they_are(launch, second_machine):
    second_machine.update(launch)
    before = dict(second_machine)
    network.choose_gloo_interface()
    assert second_machine == before
