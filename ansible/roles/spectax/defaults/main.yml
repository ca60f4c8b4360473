# Paths on the control node are relative to where ansible-playbook is run.
# spectax_plan: the plan file. Required.

# The binary for the hosts, and the one that makes the report on the control node.
spectax_binary: "{{ lookup('ansible.builtin.pipe', 'command -v spectax') }}"
spectax_local_binary: "{{ spectax_binary }}"
spectax_path: /usr/local/bin/spectax

# local, vm or reboot.
spectax_on: local
# Consent to lower the hosts' protection and to reboot them.
spectax_yes: false
# More arguments for `spectax run`.
spectax_args: []
spectax_become: true
spectax_folder: /var/lib/spectax-runs

# Seconds that a run without reboots may take, and that a host may take to boot.
spectax_run_timeout: 86400
spectax_boot_timeout: 900
# After this many hosts were lost in mid-run, no other host is rebooted or switched.
spectax_max_lost: 1

spectax_results: spectax-results
spectax_report_format: html
spectax_report_args: []
