---
# Who may log in to a node without a job there.
ssh_admins: "{{ (['root', torsion_preflight.login] + torsion_host.ssh_admins) | unique | sort }}"
ssh_home_maker: "{{ torsion_heads.available | select('in', ansible_play_hosts) | first | default('') }}"
