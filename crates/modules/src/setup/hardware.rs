//! Processors, memory, firmware, disks and mounts.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::facts::{Facts, merged};
use super::survey::{Survey, setting};

pub fn hardware(survey: &Survey) -> Json {
    let uptime = survey.file("/proc/uptime").split('.').next().and_then(|seconds| seconds.parse::<u64>().ok());
    let facts = json!({ "uptime_seconds": uptime, "mounts": mounts(survey), "devices": devices(survey) });
    let parts = [processors(survey), memory(survey)].into_iter();
    merged(facts, parts.flat_map(|part| part.as_object().cloned()).flatten().chain(firmware(survey)))
}

pub fn load_average(survey: &Survey) -> Json {
    let loads = survey.file("/proc/loadavg").split(' ').map(|load| json!(load.parse::<f64>().ok()));
    let loads = ["1m", "5m", "15m"].map(str::to_owned).into_iter().zip(loads).collect::<Facts>();
    json!({ "loadavg": loads })
}

fn processors(survey: &Survey) -> Json {
    let blocks = survey.file("/proc/cpuinfo").split("\n\n");
    let blocks: Vec<&str> = blocks.filter(|block| setting(block, "processor", ':').is_some()).collect();
    let number = |key| setting(blocks.first()?, key, ':')?.parse::<usize>().ok().filter(|&number| number > 0);
    let sockets: BTreeSet<&str> = blocks.iter().filter_map(|block| setting(block, "physical id", ':')).collect();
    let count = if sockets.is_empty() { blocks.len() } else { sockets.len() };
    let cores = number("cpu cores").unwrap_or(1);
    let threads = (number("siblings").unwrap_or(cores) / cores).max(1);
    let names =
        blocks.iter().flat_map(|block| ["processor", "vendor_id", "model name"].map(|key| setting(block, key, ':')));
    let allowed = setting(survey.file("/proc/self/status"), "Cpus_allowed", ':').unwrap_or_default();
    let allowed: u32 = allowed.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
    json!({
        "processor": names.flatten().collect::<Vec<_>>(),
        "processor_count": count,
        "processor_cores": cores,
        "processor_threads_per_core": threads,
        "processor_vcpus": blocks.len(),
        "processor_nproc": blocks.len().min(allowed as usize),
    })
}

fn memory(survey: &Survey) -> Json {
    let megabytes = |key| {
        let value = setting(survey.file("/proc/meminfo"), key, ':').unwrap_or_default();
        value.trim_end_matches(" kB").parse::<i64>().unwrap_or(0) / 1024
    };
    let [total, free, swap, swap_free] = ["MemTotal", "MemFree", "SwapTotal", "SwapFree"].map(megabytes);
    let reclaimable = free + megabytes("Cached") + megabytes("Buffers");
    json!({
        "memtotal_mb": total,
        "memfree_mb": free,
        "swaptotal_mb": swap,
        "swapfree_mb": swap_free,
        "memory_mb": {
            "real": { "total": total, "used": total - free, "free": free },
            "nocache": { "free": reclaimable, "used": total - reclaimable },
            "swap": { "total": swap, "free": swap_free, "used": swap - swap_free, "cached": megabytes("SwapCached") },
        },
    })
}

pub fn firmware_entry<'a>(survey: &'a Survey, name: &str) -> &'a str {
    survey.file(&format!("/sys/devices/virtual/dmi/id/{name}"))
}

fn firmware(survey: &Survey) -> impl Iterator<Item = (String, Json)> {
    const NAMES: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor \
        board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial \
        product_uuid product_version sys_vendor";
    NAMES.split_whitespace().map(|name| {
        let value = Some(firmware_entry(survey, name)).filter(|value| !value.is_empty());
        (name.replace("sys_", "system_"), json!(value.unwrap_or("NA")))
    })
}

fn mounts(survey: &Survey) -> Vec<Json> {
    let unescape = |text: &str| text.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\134", "\\");
    let mount = |line: &str| {
        let fields: Vec<&str> = line.split(' ').collect();
        let [device, place, kind, options, dump, pass] = fields[..] else { return None };
        let (device, place) = (unescape(device), unescape(place));
        let mount = json!({
            "mount": place,
            "device": device,
            "fstype": kind,
            "options": options,
            "dump": dump.parse::<u32>().ok(),
            "passno": pass.parse::<u32>().ok(),
            "uuid": setting(survey.field("uuids"), &device, ' ').unwrap_or("N/A"),
        });
        let usage = survey.field("usage").lines().find_map(|line| usage(line, &place)).into_iter().flatten();
        Some(merged(mount, usage.map(|(name, number)| (name.to_owned(), json!(number))))).filter(|_| kind != "none")
    };
    // A mount hides those that were made earlier in the same place.
    let by_place = survey.field("mounts").lines().filter_map(mount).map(|mount| (mount["mount"].to_string(), mount));
    by_place.collect::<Facts>().into_values().collect()
}

fn usage(line: &str, place: &str) -> Option<[(&'static str, u64); 9]> {
    let numbers = line.strip_suffix(place)?.strip_suffix(' ')?.split(' ').map(|number| number.parse::<u64>().ok());
    let [size, blocks, free, inodes, free_inodes] = numbers.collect::<Option<Vec<_>>>()?[..] else { return None };
    Some([
        ("size_total", size.saturating_mul(blocks)),
        ("size_available", size.saturating_mul(free)),
        ("block_size", size),
        ("block_total", blocks),
        ("block_available", free),
        ("block_used", blocks.saturating_sub(free)),
        ("inode_total", inodes),
        ("inode_available", free_inodes),
        ("inode_used", inodes.saturating_sub(free_inodes)),
    ])
}

fn devices(survey: &Survey) -> Facts {
    let device = |name: &str| {
        let directory = format!("/sys/block/{name}/");
        let read = |entry: &str| Some(survey.file(&format!("{directory}{entry}"))).filter(|text| !text.is_empty());
        let sectors = |entry: &str| read(entry).and_then(|size| size.parse::<u64>().ok()).unwrap_or(0);
        let sector_size = read("queue/logical_block_size").unwrap_or("512");
        let partition = |name: &str| {
            let sectors = sectors(&format!("{name}/size"));
            let start = read(&format!("{name}/start"));
            let uuid = setting(survey.field("uuids"), &format!("/dev/{name}"), ' ');
            let sector_size = sector_size.parse::<u32>().ok();
            let facts = json!({ "start": start, "sectors": sectors, "sectorsize": sector_size, "size": human(sectors), "uuid": uuid });
            (name.to_owned(), facts)
        };
        let facts = json!({
            "sectors": sectors("size"),
            "sectorsize": sector_size,
            "size": human(sectors("size")),
            "removable": read("removable"),
            "rotational": read("queue/rotational"),
            "model": read("device/model"),
            "vendor": read("device/vendor"),
            "partitions": survey.matching(&directory, "/start").map(partition).collect::<Facts>(),
        });
        (name.to_owned(), facts)
    };
    survey.matching("/sys/block/", "/size").map(device).collect()
}

/// The kernel counts in sectors of 512 bytes, whatever the disk's own size.
fn human(sectors: u64) -> String {
    let bytes = sectors.saturating_mul(512);
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let unit = ["Bytes", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
    format!("{:.2} {unit}", bytes as f64 / 1024_f64.powi(power as i32))
}
