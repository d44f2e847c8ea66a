---
# From Red Hat 9 on it is a package of its own, which fio doesn't require. Red Hat 8 has no such package.
- name: See whether fio has the libaio engine
  ansible.builtin.shell: "! command -v dnf || ! command -v fio || fio --enghelp=libaio"
  register: iofleet_agent_libaio
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install fio's libaio engine
  ansible.builtin.dnf:
    name: fio-engine-libaio
  when: iofleet_agent_libaio.rc != 0
