//! The rules as tables: CSV rows in, and the lines of the summary or the detail table out.

use super::*;

const HEADER: &str = "model,runtime,taskset,threads,driver/delegate,latency (ms),vmhwm (KB)";

/// `extra` names further columns. Rows are parted by `|`.
fn timings(extra: &str, rows: &str) -> Result<Vec<Timing>> {
    import(&format!("{HEADER}{extra}\n{}\n", rows.replace(" | ", "\n")))
}

fn ranking(extra: &str, rows: &str) -> Ranking {
    Ranking::new(timings(extra, rows).unwrap(), &Options::default()).unwrap()
}

fn line(standing: Standing) -> String {
    let ratios = [standing.latency(), standing.memory()].map(|ratio| ratio.map(Ratio::describe));
    let outcome = match &standing.timing.result {
        Err(reason) => reason.clone(),
        Ok(figures) if standing.is_reference() => format!("{} baseline", figures.latency_ms),
        Ok(figures) if standing.reference.is_none() => format!("{} alone", figures.latency_ms),
        Ok(figures) => format!("{} {}", figures.latency_ms, ratios.iter().flatten().join(" ")),
    };
    format!("{} {} {outcome}", standing.timing.model, standing.timing.runtime)
}

fn summary(ranking: &Ranking) -> String {
    let table = |device: &DeviceRanking| {
        let pairs = device.models.iter().cartesian_product(&device.runtimes);
        let lacks = |model: &ModelRanking, runtime| format!("{} {runtime} lacks", model.name);
        pairs
            .map(|(model, runtime)| model.summary(runtime).map_or(lacks(model, runtime), line))
            .join(" | ")
    };
    ranking.devices().iter().map(table).join(" || ")
}

#[test]
fn summary_rules() {
    for (rule, rows, expected) in [
        (
            "each runtime's fastest configuration, with its own memory",
            "m,tflite,f0,1,cpu,30,100 | m,tflite,f0,4,cpu,14.9,200 | m,iree,80,1,local-task,10,240 | m,iree,f0,4,local-task,12,50",
            "m tflite 14.9 baseline | m iree 10 1.49x faster 1.20x larger",
        ),
        (
            "tflite is the baseline wherever it stands, in any letter case",
            "m,iree,,1,cpu,12,50 | m,TFLite,,1,cpu,10,100 | m,tflite,,2,cpu,11,100",
            "m TFLite 10 baseline | m iree 12 1.20x slower 2.00x smaller",
        ),
        (
            "else the first is",
            "m,b,,1,cpu,10.01,8 | m,a,,1,cpu,10,8",
            "m b 10.01 baseline | m a 10 same same",
        ),
        (
            "variants are one model",
            "m,tflite,,1,cpu,9,1 | m_noxnn,tflite,,1,cpu,8,1 | m_mmt4d,iree,,1,cpu,5,1 | m_im2col_mmt4d,iree,,1,cpu,4,1 | m_padfuse,iree,,1,cpu,6,1",
            "m tflite 8 baseline | m iree 4 2.00x faster same",
        ),
        (
            "fp16 and longer names are other models",
            "m,tflite,,1,gpu,8,1 | m_fp16_padfuse,iree,,1,vulkan,1,1 | m_v2,iree,,1,cuda,2,1",
            "m tflite 8 baseline | m iree lacks | m_fp16 tflite lacks | m_fp16 iree 1 alone | m_v2 tflite lacks | m_v2 iree 2 alone",
        ),
        (
            "a zero never wins",
            "m,tflite,,1,cpu,0,5 | m,tflite,,2,cpu,1,0 | m,tflite,,4,cpu,6,5 | m,iree,,1,cpu,0,0",
            "m tflite 6 baseline | m iree failed: latency of 0",
        ),
        (
            "a failed baseline gives no ratio",
            "m,tflite,,1,cpu,3,0 | m,iree,,1,cpu,2,5",
            "m tflite failed: memory of 0 | m iree 2 alone",
        ),
        (
            "memory may be unknown",
            "m,tflite,,1,cpu,3, | m,iree,,1,cpu,2,5",
            "m tflite 3 baseline | m iree 2 1.50x faster",
        ),
        (
            "a driver's name may go on",
            "m,a,,1,CPUExecutionProvider,8,1 | m,b,,1,cpu,4,1 | m,a,,1,CUDAExecutionProvider,1,1 | m,b,,1,gpu-opencl,2,1",
            "m a 8 baseline | m b 4 2.00x faster same || m a 1 baseline | m b 2 2.00x slower same",
        ),
        (
            "devices stay apart",
            "m,a,,1,gpu,1,1 | m,a,,1,cpu,8,1 | m,b,,1,CpuRef,90,1 | m,b,,1,CpuAcc,4,1 | m,b,,1,GpuAcc,3,1 | m,b,,1,adreno,2,1 | m,b,,1,nnapi,0.5,1",
            "m a 8 baseline | m b 4 2.00x faster same || m a 1 baseline | m b 2 2.00x slower same || m a lacks | m b 0.5 alone",
        ),
    ] {
        assert_eq!(summary(&ranking("", rows)), expected, "{rule}");
    }
}

#[test]
fn further_columns_keep_timings_apart() {
    let apart = "m a 2 baseline | m b lacks | m a lacks | m b 1 alone";
    let together = "m a 2 baseline | m b 1 2.00x faster same";
    for (column, one, other, expected) in [
        ("batch", "1", "10", apart),
        ("batch", "1", "", together),
        ("data type", "fp32", "int8", apart),
        ("data type", "float32", "FP32", together),
        ("data type", "int8", "", together),
        ("host", "pc", "pi", "m a 2 baseline || m a lacks | m b 1 alone"),
        ("host", "pc", "", together),
    ] {
        let rows = format!("m,a,,1,cpu,2,1,{one} | m,b,,1,cpu,1,1,{other}");
        assert_eq!(summary(&ranking(&format!(",{column}"), &rows)), expected, "{rows}");
    }
}

#[test]
fn a_model_is_known_by_its_hash() {
    for (rule, rows, expected) in [
        (
            "names that clash get their paths",
            "m,a,,1,cpu,1,1,h1,v1/m.tflite,, | m,a,,1,cpu,9,1,h2,v2/m.tflite,,",
            "v1/m.tflite a 1 baseline | v2/m.tflite a 9 baseline",
        ),
        (
            "also on two runtimes",
            "m,a,,1,cpu,1,1,h1,v1/m.tflite,, | m,b,,1,cpu,9,1,h2,v2/m.tflite,,",
            "v1/m.tflite a 1 baseline | v1/m.tflite b lacks | v2/m.tflite a lacks | v2/m.tflite b 9 alone",
        ),
        (
            "one path gets the hashes",
            "m,a,,1,cpu,1,1,h1,m.tflite,, | m,a,,1,cpu,9,1,h2,m.tflite,,",
            "m (h1) a 1 baseline | m (h2) a 9 baseline",
        ),
        (
            "releases stay apart, even of one file",
            "m,a,,1,cpu,1,1,h1,m.tflite,v1, | m,a,,1,cpu,9,1,h1,m.tflite,v2,",
            "m (v1) a 1 baseline | m (v2) a 9 baseline",
        ),
        (
            "one file under two names is one model",
            "m,a,,1,cpu,1,1,h1,m.tflite,, | copy,b,,1,cpu,2,1,h1,x/copy.tflite,,",
            "m a 1 baseline | m b 2 2.00x slower same",
        ),
        (
            "a file that is compiled for another runtime stays with its model",
            "m.tflite,a,,1,cpu,1,1,h1,m.tflite,, | m.vmfb,b,,1,cpu,2,1,h2,m.vmfb,,",
            "m a 1 baseline | m b 2 2.00x slower same",
        ),
        (
            "but two formats on one runtime are two models",
            "m,a,,1,cpu,1,1,h1,m.tflite,, | m,a,,1,cpu,9,1,h2,m.onnx,,",
            "m.tflite a 1 baseline | m.onnx a 9 baseline",
        ),
        (
            "without hashes, one configuration at two times may be two models",
            "m,a,,1,cpu,1,1,,,,May | m,a,,1,cpu,9,1,,,,June",
            "m (May) a 1 baseline | m (June) a 9 baseline",
        ),
    ] {
        let rows = rows.replace(" | ", ",1 | ") + ",1";
        let ranking = ranking(",sha256,path,tag,date,one at a time (ms)", &rows);
        assert_eq!(summary(&ranking), expected, "{rule}");
    }
}

#[test]
fn no_guess_about_hosts_or_versions_is_silent() {
    for (column, values, expected) in [
        ("host", &["pc", "pc"][..], ""),
        ("host", &["pc", "pi"], "2 hosts"),
        ("host", &["pc", ""], "taken to come from pc"),
        ("host", &["pc", "pi", ""], "compete only with each other"),
        ("runtime version", &["1", "2"], "Several versions of a"),
    ] {
        let rows = values.iter().map(|value| format!("m,a,,1,cpu,1,1,{value}")).join(" | ");
        let notes = ranking(&format!(",{column}"), &rows).notes.join(" ");
        assert!(notes.contains(expected) && notes.is_empty() == expected.is_empty(), "{notes}");
    }
}

#[test]
fn detail_rules() {
    for (rule, rows, expected) in [
        (
            "the fastest baseline at the same thread count",
            "m,iree,,1,cpu,5,1 | m,tflite,,1,cpu,12,1 | m_noxnn,tflite,,1,cpu,10,2 | m,tflite,,4,cpu,2,1 | m,iree,,4,cpu,3,1",
            "m tflite 12 1.20x slower 2.00x smaller | m tflite 10 baseline | m iree 5 2.00x faster 2.00x smaller | m tflite 2 baseline | m iree 3 1.50x slower same",
        ),
        (
            "the same mask in any spelling, and no other",
            "m,tflite,f0,1,cpu,4,1 | m,iree,0xF0,1,cpu,2,1 | m,iree,00f0,1,cpu,1,1 | m,iree,0f,1,cpu,9,1",
            "m iree 9 alone | m tflite 4 baseline | m iree 2 2.00x faster same | m iree 1 4.00x faster same",
        ),
        (
            "a mask that pandas wrote as a float",
            "m,tflite,80.0,1.0,cpu,4,1 | m,iree,80,1,cpu,2,1",
            "m tflite 4 baseline | m iree 2 2.00x faster same",
        ),
        (
            "a mask of 0 and -1 threads are none",
            "m,tflite,0,-1,cpu,4,1 | m,iree,,,cpu,2,1",
            "m tflite 4 baseline | m iree 2 2.00x faster same",
        ),
        (
            "failures stay in the table",
            "m,tflite,N/A,1,cpu,0,1 | m,iree,,1,cpu,2,1 | m,iree,,2,cpu,,1",
            "m tflite failed: latency of 0 | m iree 2 alone | m iree failed: no latency",
        ),
    ] {
        let ranking = ranking("", rows);
        let standings = ranking.devices()[0].models[0].detail();
        assert_eq!(standings.into_iter().map(line).join(" | "), expected, "{rule}");
    }
}

#[test]
fn names_give_the_variant_and_the_data_type() {
    let cases = [
        ("a_im2col_mmt4d", "a", "cpu, im2col + mmt4d", Some("fp32")),
        ("a_fp16_noxnn", "a_fp16", "cpu, no XNNPACK", Some("fp16")),
        ("b_quant_padfuse", "b_quant", "cpu, padfuse", Some("quantized")),
        ("c-int8", "c-int8", "cpu", Some("int8")),
        ("d_mmt4d_v2", "d_mmt4d_v2", "cpu", None),
        ("'=1+1", "=1+1", "cpu", None),
        ("'e", "'e", "cpu", None),
    ];
    let rows = cases.iter().map(|case| format!("{},r,,1,cpu,1,1", case.0)).join(" | ");
    for (timing, (_, model, configuration, data_type)) in
        ranking("", &rows).timings.iter().zip_eq(cases)
    {
        let found = (&*timing.model, &*timing.configuration(), timing.data_type.as_deref());
        assert_eq!(found, (model, configuration, data_type));
    }
    let ours = timings(",one at a time (ms)", "a_noxnn,tract,,1,cpu,1,0,1").unwrap();
    assert_eq!((&*ours[0].model, ours[0].result.is_ok()), ("a_noxnn", true));
}

#[test]
fn a_family_differs_in_one_number() {
    let names = [
        "rf_50.onnx",
        "rf_5.onnx",
        "rf_10.onnx",
        "v1_0.5_é",
        "v1_0.25_é",
        "v1_1.0_é",
        "v2_1.0_é",
        "rf",
    ];
    let ranking = ranking("", &names.map(|name| format!("{name},r,,1,cpu,1,1")).join(" | "));
    let devices = ranking.devices();
    let families = Family::among(&devices[0].models);
    let described = families.iter().map(|family| {
        format!("{} {}", family.pattern, family.members.iter().map(|member| member.0).join(" "))
    });
    assert_eq!(described.collect_vec(), ["rf_N.onnx 5 10 50", "v1_N_é 0.25 0.5 1"]);
}

#[test]
fn saved_forms_give_the_same_timings() {
    let clean = timings("", "m,a,,1,cpu,1.5,2048 | n,b,,4,gpu,20,100").unwrap();
    for text in [
        "Results\r\n\r\nModel;Runtime;Threads;Driver/Delegate;Latency (ms);VmHWM (kB)\r\nm;a;1;cpu;1,5;2048\r\n;;;;;\r\nn;b;4;gpu;20;100",
        "vmhwm (KB)\tlatency (ms)\tmodel\truntime\tthreads\tdriver/delegate\tnote\n2048\t1.5\t m\t\"a\"\t1.0\tcpu\tx\n100\t2e1\tn\tb\t4\tgpu\t\n",
        &format!("{HEADER}\nm,a,,1,cpu,1.5,2048\n{HEADER}\nn,b,,4,gpu,20,100\n"),
        &format!(
            "{HEADER}\nm,a,,1,cpu,1.5,2048\n\u{feff}runtime,model,taskset,threads,driver_delegate,Latency(ms),vmhwm_kb\nb,n,,4,gpu,20,100\n"
        ),
    ] {
        assert_eq!(import(text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_bad_cell_is_named() {
    for (row, expected) in [
        ("m,a,,1,cpu,fast,1", "line 2: under 'latency (ms)': 'fast' is not a plain number"),
        ("m,a,,1,cpu,-1,1", "line 2: '-1' under 'latency (ms)'"),
        ("m,a,,1,cpu,1.5,\"12,345\"", "thousands"),
        ("m,a,,1.5,cpu,1,1", "'1.5' under 'threads'"),
        ("m,,,1,cpu,1,1", "under 'runtime' is empty"),
        ("", "no measurement"),
    ] {
        let error = format!("{:#}", timings("", row).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
    let error = import("m,a,,1,cpu,1,1\n").unwrap_err().to_string();
    assert!(error.contains("needs a header"), "{error}");
}

#[test]
fn damaged_text_never_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let clean =
        format!("{HEADER}\nm_1,a,f0,1,cpu,1.5,20\nm_2,b,,2,cpu,0,1\nm_3_noxnn,a,8,1,cpu,3,4\n");
    let mut read = 0;
    for _ in 0..500 {
        let mut letters = clean.chars().collect_vec();
        for _ in 0..2 {
            letters[random.usize(HEADER.len()..clean.len())] =
                random.choice(",;\"'\n.0-é_".chars().collect_vec()).unwrap();
        }
        let Ok(timings) = import(&String::from_iter(letters)) else { continue };
        let ranking = Ranking::new(timings, &Options::default()).unwrap();
        for device in ranking.devices() {
            Family::among(&device.models);
        }
        assert!(!summary(&ranking).contains("inf"));
        read += 1;
    }
    assert!(read > 50, "{read}");
}
