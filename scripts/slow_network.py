#!/usr/bin/env python3
"""Join network namespaces by links of a given bandwidth and delay, until it is killed.

It makes the interfaces link0, link1 and so on, which the caller moves into its namespaces and gives
the addresses 192.0.2.1, 192.0.2.2 and so on. Unlike tc's netem, it needs no module of the kernel's.
"""

import argparse
import fcntl
import heapq
import itertools
import os
import select
import struct
import time

TUNSETIFF = 0x400454CA
IFF_TUN_WITHOUT_HEADER = 0x1001


def open_link(number: int) -> int:
    link = os.open("/dev/net/tun", os.O_RDWR)
    request = struct.pack("16sH22x", f"link{number}".encode(), IFF_TUN_WITHOUT_HEADER)
    fcntl.ioctl(link, TUNSETIFF, request)
    return link


def forward(links: list[int], bytes_per_second: float, delay: float) -> None:
    """A packet takes its turn on the sender's link and on the receiver's, and then the delay."""
    sending = [0.0] * len(links)  # Until when each link is busy.
    receiving = [0.0] * len(links)
    on_the_way: list[tuple[float, int, int, bytes]] = []
    order = itertools.count()
    while True:
        patience = max(0.0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for link in select.select(links, [], [], patience)[0]:
            packet = os.read(link, 1 << 16)
            source, target = links.index(link), packet[19] - 1
            if packet[0] >> 4 != 4 or not 0 <= target < len(links):
                continue
            sending[source] = (
                max(sending[source], time.monotonic()) + len(packet) / bytes_per_second
            )
            heapq.heappush(on_the_way, (sending[source], next(order), ~target, packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            due, number, target, packet = heapq.heappop(on_the_way)
            if target >= 0:
                os.write(links[target], packet)
                continue
            target = ~target  # It has come to the switch.
            receiving[target] = max(receiving[target] + len(packet) / bytes_per_second, due)
            heapq.heappush(on_the_way, (receiving[target] + delay, number, target, packet))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("links", type=int)
    parser.add_argument("gbps", type=float, help="of each link, in each direction")
    parser.add_argument("delay_us", type=float, help="one way")
    arguments = parser.parse_args()
    links = [open_link(number) for number in range(arguments.links)]
    forward(links, arguments.gbps * 1e9 / 8, arguments.delay_us * 1e-6)


if __name__ == "__main__":
    main()
