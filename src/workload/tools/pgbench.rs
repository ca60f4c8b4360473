//! The summary that pgbench prints, from PostgreSQL 8.4 to today's.

use super::{Reader, Tool, ToolRun, each_run, last_number};
use crate::base::parse::ParseError;
use crate::base::text::regex;

pub const TOOL: Tool =
    Tool { name: "pgbench", programs: "pgbench", reader: Reader::Coded { detect, read } };

fn detect(head: &str) -> bool {
    regex!(r"(?m)^\s*(tps = |transaction type: |pgbench \()").is_match(head)
}

pub fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    // Before version 14, pgbench reported an aborted client only above the summary, and printed two
    // rates.
    let start = regex!(
        r"(?im)^\s*(pgbench \(|transaction type|starting vacuum|latency average|.*client \d+ .*aborted )"
    );
    let result = regex!(r"(?im)^\s*tps\s*=\s*\d.*(\s*tps\s*=.*excluding.*)?");
    each_run(text, [start, result], |text| Ok(vec![read_run(text)?]))
}

fn read_run(text: &str) -> Result<ToolRun, String> {
    // A run that printed no rate may stand before this one.
    let text =
        regex!(r"(?m)^\s*pgbench \(").find_iter(text).last().map_or(text, |at| &text[at.start()..]);
    // Blocks for single scripts repeat these keys, but after a dash.
    let find = |pattern| last_number(pattern, text);
    let mut run = ToolRun::named("pgbench");
    run.add_setting("script", regex!(r"(?im)^\s*transaction type:(.*)"), text);
    run.add_setting("scale", regex!(r"(?im)^\s*scaling factor:(.*)"), text);
    run.add_setting("clients", regex!(r"(?im)^\s*number of clients:(.*)"), text);
    run.add_setting("threads", regex!(r"(?im)^\s*number of threads:(.*)"), text);
    run.add_setting("mode", regex!(r"(?im)^\s*query mode:(.*)"), text);
    run.operations = find(regex!(r"(?im)^\s*number of transactions actually processed:\s*(\d+)"))?;
    run.errors = find(regex!(r"(?im)^\s*number of failed transactions:\s*(\d+)"))?.unwrap_or(0.0);
    run.aborted = regex!(r"(?i)Run was aborted|client \d+ .*aborted ").is_match(text);

    let tps = find(regex!(r"(?im)^\s*tps\s*=\s*(\S+)"))?;
    run.add_rate("tps", "tx/s", tps);
    run.add_millis("latency", find(regex!(r"(?im)^\s*latency average\s*[:=]\s*(\S+)"))?);
    if find(regex!(r"(?im)^\s*number of transactions skipped:\s*(\d+)"))? > Some(0.0) {
        run.warnings.push("pgbench skipped late transactions, which its latency leaves out.");
    }

    // Old versions do not say whether -C was used, but with it, connecting takes much of the run.
    let with_connecting = find(regex!(r"(?i)tps\s*=\s*(\S+) \(including connections"))?;
    let mostly_connecting =
        tps.zip(with_connecting).zip(run.operations).is_some_and(|((tps, slower), count)| {
            slower < 0.8 * tps && count / slower - count / tps > 0.2
        });
    let reconnects = text.contains("including reconnection") || mostly_connecting;
    run.fixed_rate = text.contains("rate limit schedule lag");
    run.name += match (run.fixed_rate, reconnects) {
        (true, true) => " (rate-limited, reconnecting)",
        (true, false) => " (rate-limited)",
        (false, true) => " (reconnecting)",
        (false, false) => "",
    };
    Ok(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "transaction type: SELECT only\nscaling factor: 10\nnumber of clients: 4\n\
        number of transactions actually processed: 400/400\nlatency average: 0.000 ms\n\
        tps = 900.5 (including connections establishing)\n\
        tps = 1000.25 (excluding connections establishing)\n";
    const NEW: &str = "pgbench (15.8)\ntransaction type: <builtin: select only>\n\
        progress: 1.0 s, 7.0 tps, lat 0.100 ms stddev 0.010, 0 failed\nnumber of clients: 2\n\
        number of failed transactions: 3 (0.100%)\nlatency average = 0.125 ms\n\
        tps = 16000.5 (without initial connection time)\nSQL script 1: a.sql\n \
        - 10 transactions (50.0% of total, tps = 8000.1)\n - latency average = 9.000 ms\n";

    #[test]
    fn old_and_new_runs_in_one_file_stay_apart() {
        let runs = read(&format!("{OLD}{NEW}{OLD}")).unwrap();
        let figures =
            runs.iter().map(|run| (run.value("tps").unwrap(), run.value("latency"), run.errors));
        let old = (1000.25, None, 0.0);
        assert_eq!(Vec::from_iter(figures), [old, (16000.5, Some(0.125), 3.0), old]);
        assert_eq!(
            (runs[0].operations, &runs[0].settings[1]),
            (Some(400.0), &("scale".into(), "10".into()))
        );
    }

    #[test]
    fn an_aborted_client_marks_its_own_run() {
        let before = format!("{NEW}Client 3 aborted in state 4: ERROR\n{OLD}");
        let after = format!("{NEW}pgbench: error: Run was aborted; the results are incomplete.");
        let marks = |text: &str| Vec::from_iter(read(text).unwrap().iter().map(|run| run.aborted));
        assert_eq!((marks(&before), marks(&after)), (vec![false, true], vec![true]));
    }

    #[test]
    fn other_text_holds_no_run() {
        assert_eq!(read("tps = nan\ntps\nhello").unwrap(), []);
    }
}
