"""Chooses the network interface over which the machines of a run reach each other."""

import ipaddress
import os
import socket

import psutil

from utils.errors import UserError


def choose_gloo_interface() -> None:
    """Call before there is an `Accelerator`.

    gloo offers the other machines the address of this host's name. Debian and Ubuntu give that
    name a loopback address, which no other machine can reach.
    """
    environment = os.environ
    spans_machines = environment.get("WORLD_SIZE") != environment.get("LOCAL_WORLD_SIZE")
    if not spans_machines or "MASTER_ADDR" not in environment:
        return
    if "GLOO_SOCKET_IFNAME" in environment or not _is_loopback(socket.gethostname()):
        return
    main_host = environment["MASTER_ADDR"]
    if not _is_loopback(main_host):
        environment["GLOO_SOCKET_IFNAME"] = _interface_towards(main_host)
    elif main_host == socket.gethostname():
        raise UserError(
            f"On this machine, the name {main_host} stands for a loopback address, which the other "
            "machines cannot reach. Give --main_process_ip as a number, or set GLOO_SOCKET_IFNAME "
            "to the interface that they share, such as eth0."
        )


def _is_loopback(host: str) -> bool:
    try:
        address = socket.getaddrinfo(host, None)[0][4][0]
    except socket.gaierror:  # gloo takes the loopback address for a name that it cannot resolve
        return True
    return ipaddress.ip_address(address).is_loopback


def _interface_towards(host: str) -> str:
    family, kind, _, _, destination = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(destination)  # this sends nothing, but makes the system choose a route
        local_address = probe.getsockname()[0]
    return next(
        interface
        for interface, addresses in psutil.net_if_addrs().items()
        if any(entry.address.partition("%")[0] == local_address for entry in addresses)
    )
