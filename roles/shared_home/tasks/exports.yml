---
# Delegated, so that a play for a new or a leaving host can include it too.
- name: Export /home to the cluster's hosts
  when: torsion_cluster.shared_home
  delegate_to: "{{ torsion_heads.active }}"
  block:
    - name: List the hosts that may mount it
      torsion.cluster.managed_files:
        reloads: [nfs-server]
        files:
          - {dest: /etc/exports.d/torsion.exports, template: exports.j2}

    - name: Run the NFS server
      torsion.cluster.units:
        names: [nfs-server]
