//! What a process has used, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

/// User and system time of all threads, to one clock tick (usually 10 ms).
pub fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1;
    let ticks: u64 =
        after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The highest resident size so far.
pub fn peak_memory_mib(pid: u32) -> f64 {
    status_mib(pid, "VmHWM:").unwrap()
}

/// What is resident now, without the pages of files. `None` once the process has ended.
pub fn own_memory_mib(pid: u32) -> Option<f64> {
    status_mib(pid, "RssAnon:")
}

/// How many are open.
pub fn descriptors(pid: u32) -> Option<usize> {
    Some(fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count())
}

/// The processes that it started.
pub fn children(pid: u32) -> Vec<u32> {
    let parent = format!("PPid:\t{pid}\n");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let children = processes.filter(|process| {
        fs::read_to_string(process.path().join("status")).is_ok_and(|text| text.contains(&parent))
    });
    children.filter_map(|child| child.file_name().to_str()?.parse().ok()).collect()
}

fn status_mib(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(size.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
