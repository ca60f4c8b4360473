//! Spots commands that only ask a daemon to do the work, out of reach of a process switch.

/// Programs that are nothing but clients, and what does the work for them.
const CLIENTS: &[(&[&str], &str)] = &[
    (
        &["docker", "docker-compose", "nerdctl", "ctr", "crictl", "lxc", "incus"],
        "a container daemon",
    ),
    (&["kubectl", "oc"], "a cluster"),
    (&["srun", "sbatch"], "Slurm"),
    (&["systemctl", "service", "machinectl", "launchctl"], "the service manager"),
    (&["pgbench", "psql", "pg_dump", "pg_restore"], "a PostgreSQL server"),
    (&["mysql", "mariadb", "mysqlslap", "mariadb-slap"], "a MySQL server"),
    (
        &["redis-benchmark", "redis-cli", "valkey-benchmark", "valkey-cli", "memtier_benchmark"],
        "a key-value server",
    ),
    (&["mongosh", "cassandra-stress", "clickhouse-benchmark"], "a database server"),
    (&["wrk", "wrk2", "ab", "hey", "oha", "siege", "h2load", "k6", "curl", "wget"], "a web server"),
    (&["ssh"], "an SSH server"),
    (&["bazel", "gradle", "gradlew", "buck2"], "a build daemon"),
];

/// Programs that run a later word of their command line.
const PREFIXES: &[&str] = &[
    "sudo", "doas", "runuser", "env", "nice", "ionice", "chrt", "taskset", "numactl", "time",
    "timeout", "nohup", "setsid", "stdbuf", "exec", "command",
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh"];

/// A warning if `argv` is only the client of a daemon.
pub fn client_warning(argv: &[String]) -> Option<String> {
    let (client, daemon) = find(argv)?;
    Some(format!(
        "`{client}` is only a client of {daemon}: a process configuration reaches the client and \
         not what does the work. Let spectax start the server (a service in a plan file), or use \
         boot configurations."
    ))
}

/// A warning if a shell script is only the client of a daemon.
pub fn script_warning(script: &str) -> Option<String> {
    client_warning(&["sh", "-c", script].map(String::from))
}

fn find(argv: &[String]) -> Option<(&'static str, &'static str)> {
    fn name(word: &str) -> &str {
        word.rsplit('/').next().unwrap_or(word)
    }
    let has = |flag: &str| argv.iter().any(|word| word == flag);
    let mut prefixed = false;
    for (index, word) in argv.iter().enumerate() {
        let program = name(word);
        let known = CLIENTS.iter().find_map(|(names, daemon)| {
            names.iter().find(|&&name| name == program).map(|name| (*name, *daemon))
        });
        match program {
            _ if known.is_some() => {
                return known.filter(|_| !has("--no-daemon") && !has("--batch"));
            }
            "systemd-run" if !has("--scope") => {
                return Some(("systemd-run", "the service manager"));
            }
            "podman" if has("--remote") => return Some(("podman", "a container daemon")),
            _ if SHELLS.contains(&program) => return in_script(&argv[index + 1..]),
            _ if PREFIXES.contains(&program) => prefixed = true,
            // A prefix has options and values of its own; an assignment may lead a command.
            _ if prefixed || word.contains('=') => {}
            _ => return None,
        }
    }
    None
}

fn in_script(arguments: &[String]) -> Option<(&'static str, &'static str)> {
    let short = |word: &str| word.starts_with('-') && !word.starts_with("--");
    let flag = arguments.iter().position(|word| short(word) && word.contains('c'))?;
    arguments.get(flag + 1)?.split(['\n', ';', '&', '|', '(', ')']).find_map(|command| {
        let words = shlex::split(command)
            .unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
        find(&words)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(line: &str) -> Option<&'static str> {
        find(&shlex::split(line).unwrap()).map(|(client, _)| client)
    }

    #[test]
    fn clients_are_found_behind_prefixes_and_shells() {
        assert_eq!(client("/usr/bin/docker run --rm x"), Some("docker"));
        assert_eq!(client("sudo -u postgres env A=1 pgbench -S"), Some("pgbench"));
        assert_eq!(client("bash -ec 'cd /x && N=1 wrk http://localhost | tail'"), Some("wrk"));
        assert_eq!(client("bash --norc -ce 'docker run x'"), Some("docker"));
        assert_eq!(client("systemd-run --wait make"), Some("systemd-run"));
    }

    #[test]
    fn programs_that_do_their_own_work_are_not() {
        for line in [
            "make docker",
            "podman run x",
            "sh -c 'echo curl'",
            "systemd-run --scope make",
            "./gradlew --no-daemon build",
            "",
        ] {
            assert_eq!(client(line), None, "{line}");
        }
    }
}
