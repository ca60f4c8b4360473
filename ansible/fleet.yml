# Runs one plan on every host of an inventory, and makes one report. See docs/guides/fleets.md.
- name: Measure the hosts
  hosts: "{{ spectax_hosts | default('all') }}"
  serial: "{{ spectax_serial | default(1) }}"
  gather_facts: false
  roles:
    - spectax

- name: Report on the hosts
  hosts: "{{ spectax_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Make one report of what was fetched
      ansible.builtin.import_role:
        name: spectax
        tasks_from: report
      run_once: true
      delegate_to: localhost
      become: false
