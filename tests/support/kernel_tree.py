"""A made-up /proc and /sys."""

PCI = "pci0000:00/0000:00:01.0/0000:3b:00.0"


class KernelTree:
    def __init__(self, root):
        self.root = root
        self.blocks = {}
        self.write("proc/sys/kernel/random", boot_id="ours")

    def write(self, folder, files=None, **more):
        for name, value in ((files or {}) | more).items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        return self.root / folder

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(target)

    def disk(self, name, files=None, *, under="virtual/block", slaves=()):
        folder = self._block(name, f"sys/devices/{under}/{name}", files)
        self.link(f"sys/block/{name}", folder)
        for slave in slaves:
            self.link(folder / "slaves" / slave, self.blocks[slave])

    def partition(self, disk, name):
        self._block(name, self.blocks[disk] / name, {"partition": 1})

    def number(self, name):
        return f"259:{list(self.blocks).index(name)}" if name in self.blocks else "0:42"

    def count(self, name, reads=0, read_sectors=0, writes=0, written_sectors=0):
        stat = f"{reads:8} 9 {read_sectors} 9 {writes} 9 {written_sectors} 9 0 9 9 9 9 9 9"
        self.write(self.blocks[name], stat=stat)

    def interface(self, name, files=None, *, physical=True, lowers=(), state="up"):
        counters = {"statistics/rx_bytes": 0, "statistics/tx_bytes": 0}
        folder = self.write(f"sys/class/net/{name}", counters | (files or {}), operstate=state)
        if physical:
            self.write(folder / "device", vendor="0x15b3")
        for lower in lowers:
            self.link(folder / f"lower_{lower}", folder.parent / lower)

    def process(self, pid, comm, *, program=None, user=0, system=0, started=5):
        stat = f"{pid} ({comm}) S {'0 ' * 10}{user} {system} 77 77 20 0 1 0 {started} 0 0"
        self.write(f"proc/{pid}", comm=comm, stat=stat, status="VmRSS:\t4 kB\nHugetlbPages:\t2 kB")
        if program:
            self.link(f"proc/{pid}/exe", program)

    def _block(self, name, folder, files):
        self.blocks[name] = self.root / folder
        self.write(folder, files, dev=self.number(name))
        self.link(f"sys/dev/block/{self.number(name)}", self.blocks[name])
        self.count(name)
        return self.blocks[name]
