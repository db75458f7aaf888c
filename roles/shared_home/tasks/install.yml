---
- name: Serve /home from the head
  ansible.builtin.import_tasks: exports.yml
  when: torsion_host.serves and torsion_preflight.several_hosts

- name: Mount the head's /home
  when: not torsion_host.serves
  block:
    - name: Try it where it can do no harm
      torsion.cluster.nfs_export_check:
        mounts:
          - {path: /home, source: "{{ torsion_preflight.head_address }}:/home", options: vers=4}
        login: "{{ torsion_preflight.login }}"
      when: not (torsion_preflight.has_heads_home or ansible_check_mode)

    # A change restarts nothing, since jobs have files open there. It counts from the next boot.
    - name: Describe the mount
      torsion.cluster.managed_files:
        files:
          - {dest: /etc/systemd/system/home.mount, template: home.mount.j2}

    - name: Mount it now and at every boot
      torsion.cluster.units:
        names: [home.mount]
