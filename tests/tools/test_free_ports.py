import socket

from keyrange.tools.servers import LOOPBACK, free_port


def test_no_port_is_given_out_twice_and_each_can_be_listened_on():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    for port in ports:
        socket.create_server((LOOPBACK, port)).close()
