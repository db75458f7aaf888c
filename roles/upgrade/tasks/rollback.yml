---
# The earlier release refuses a store in which a long queue has been packed. Nothing is packed while
# a head still has that release, which lacks this program, or while a failed upgrade keeps Redis down.
- name: Unpack the store
  ansible.builtin.command: /opt/torsion/current/venv/bin/python -I -m torsion.admin.chores.unpack
  when: inventory_hostname in groups.pbs_servers
  throttle: 1
  register: upgrade_unpacked
  changed_when: upgrade_unpacked.stdout is match('unpacked')
  failed_when:
    - upgrade_unpacked.rc != 0
    - "'No module named' not in upgrade_unpacked.stderr"
    - upgrade_failure is not defined or 'no Redis takes writes' not in upgrade_unpacked.stderr

- name: Switch to the release from before the upgrade
  torsion.cluster.release:
    use: "{{ upgrade_rollback_point.release }}"

- name: Put back the settings that it had
  torsion.cluster.managed_files:
    restarts: "{{ upgrade_rollback_point.units }}"
    files: "{{ upgrade_rollback_point.files }}"

# The earlier release's launcher may give Redis its role in another way, so both start afresh.
- name: Restart Redis and Sentinel with its code
  when:
    - torsion_cluster.replicated
    - inventory_hostname in groups.pbs_servers
    - not ansible_check_mode
  block:
    - name: Stop them  # noqa: command-instead-of-module
      ansible.builtin.command: systemctl stop torsion-sentinel torsion-redis
      changed_when: true

    - name: Forget the role that Redis once had, since Sentinel knows the latest
      ansible.builtin.copy:
        dest: /var/lib/torsion-redis/redis.conf
        content: ""
        mode: "0600"

    - name: Start them
      torsion.cluster.units:
        names: [torsion-redis, torsion-sentinel]

# Otherwise programs would connect to it, and wait for an answer that never comes.
- name: Remove the socket for libtorque, if that release does not serve it
  vars:
    upgrade_socket: /etc/systemd/system/trqauthd.socket
  when: upgrade_socket not in upgrade_rollback_point.files | map(attribute='dest')
  block:
    - name: Stop it  # noqa: command-instead-of-module
      ansible.builtin.command:
        cmd: systemctl disable --now trqauthd.socket
        removes: "{{ upgrade_socket }}"

    - name: Remove its unit
      torsion.cluster.managed_files:
        files: []
        put_back: ["{{ upgrade_socket }}"]

- name: Restart its daemons
  torsion.cluster.units:
    names: "{{ upgrade_rollback_point.units }}"
