use super::run;

fn likes(flags: &str, content: &str) -> String {
    let printed = run(&format!("likes {flags}"), &[content.as_bytes()]).1;
    printed
        .replace(r#"{"from":""#, "")
        .replace(r#"","to":""#, ">")
        .replace(r#"","liked_at":""#, "@")
        .replace("\"}", "")
}

#[test]
fn likes_come_with_or_without_a_header() {
    for content in [
        "a,B\nc|1,a",
        "Likes\n\nFROM;TO\r\na;B\r\nc|1;a\r\n",
        "rating\tto\tfrom\n1\tB\ta\n2\ta\tc|1\n",
        "liker_id,liked_id\na,B\nc|1,a",
        "from_name,from_id,to_name,to_id\nAnn,a,Bob,B\nCy,c|1,Ann,a",
        "id,user_id,liked,target_id\n1,a,true,B\n2,c|1,true,a",
        "source,liker,liked\nios,a,B\nweb,c|1,a",
        "user_id,liked_by\nB,a\na,c|1",
        "likedUserId,userId\nB,a\na,c|1",
        "# a graph, of likes\n# FromNodeId\tToNodeId\na\tB\n# more\nc|1\ta",
        "# a graph, of likes\na,B\n# more\nc|1,a",
    ] {
        assert_eq!(likes("", content), "a>B\nc|1>a", "{content:?}");
    }
    assert_eq!(likes("--skip-rows 1", "x,y\n1,2"), "1>2");
    assert_eq!(likes("", "user1,user2\nuser2,user1"), "user1>user2\nuser2>user1");
    for (content, words) in [
        ("a,b\nc,c", "line 2: c cannot"),
        ("a,b,-1", "line 1: has more columns"),
        ("a,b\nc", "line 2: to"),
        ("a#,b", "line 1: from"),
        ("x,y\n1,2\n3,4", "line 1: looks like a header"),
        ("user_a,user_b\nann,bob", "line 1: looks like a header"),
        ("a_id,b\nann,bob", "line 1: looks like a header"),
        ("from,to,liked_at\na,b,soon", "line 2: the time"),
        ("from,to,liked_at\na,b,2030-01-01", "line 2: the time"),
    ] {
        assert!(likes("", content).starts_with(words), "{content:?}: {}", likes("", content));
    }
}

#[test]
fn a_like_keeps_its_time() {
    for content in [
        "from,to,liked_at\na,b,2026-03-14T10:00Z",
        "a,b,1773482400",
        "from,to,created_at,liked_at_ms\na,b,2020-01-01,1773482400000",
        "# Timezone: Asia/Tokyo\nfrom,to,date,time\na,b,2026-03-14,19:00",
        "Time (UTC+1);From;To\n14.03.2026 11:00;a;b",
    ] {
        assert_eq!(likes("", content), "a>b@2026-03-14T10:00:00Z", "{content:?}");
        assert_eq!(likes("--ignore-times", content), "a>b");
    }
}
