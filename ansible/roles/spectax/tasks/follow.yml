# Once for each boot: `until` does not retry a task whose host went away.
- name: Wait for the host
  ansible.builtin.wait_for_connection:
    timeout: "{{ spectax_boot_timeout }}"
    sleep: 5
    connect_timeout: 30

# A shell that sleeps takes less from the workload than Ansible's own polling would.
- name: Wait for the experiment to end, or for the next reboot
  ansible.builtin.raw: >-
    sh -c 'while test -e /var/lib/spectax/experiment; do sleep 10; done; echo finished'
  register: spectax_watched
  changed_when: false
  failed_when: false

- name: Follow the next boot
  ansible.builtin.include_tasks: follow.yml
  when: "'finished' not in spectax_watched.stdout | default('')"
