"""Nothing outdated stays on the page or comes back to it."""

from playwright.sync_api import expect

from keyrange import Column


def test_a_revoked_key_leaves_an_empty_page(console, served_store, tenant, key, shops):
    served_store.set_analytics(tenant.name, True)
    console.open(key)
    console.enter("#text", "coffee")
    expect(console["#queries"]).to_contain_text("coffee")
    console.settle()
    served_store.revoke_access_key(key)
    console.enter("#text", "bread")
    expect(console.message).to_contain_text("unknown or revoked")
    expect(console["main"]).to_be_hidden()
    left = console.all_text().lower()
    assert [word for word in ("coffee", "bakery", "shops", "seats", "60", tenant.name) if word in left] == []
    assert (console.marks.count(), console["#text"].input_value()) == (0, "")


def test_another_key_empties_the_page_and_a_late_answer_stays_out(console, proxy, served_store, new_tenant, key, shops):
    other = new_tenant()
    other.create_collection("notes", [Column("title", "text")]).put("theirs", {"title": "Second"})
    console.open(key)
    late = proxy.hold("/shops/search")
    console.enter("#text", "coffee")
    late.wait()
    first = proxy.hold("/notes/search")
    console.sign_in(served_store.create_access_key(other.name))
    first.wait()
    assert "Coffee" not in console.all_text()
    first.release()
    expect(console.ids).to_have_text(["theirs"])
    late.release()
    console.settle()
    expect(console.ids).to_have_text(["theirs"])
    expect(console["#tenant"]).to_have_text(other.name)


def test_a_late_report_stays_out_of_another_tenants_page(console, proxy, served_store, tenant, new_tenant, key, shops):
    served_store.set_analytics(tenant.name, True)
    shops.search("confidential")
    other = new_tenant()
    other.create_collection("notes", [Column("title", "text")])
    late = proxy.hold("/report")
    console.sign_in(key)
    late.wait()
    console.sign_in(served_store.create_access_key(other.name))
    expect(console["#queries"]).to_have_text("Analytics are off.")
    late.release()
    console.settle()
    assert "confidential" not in console.all_text()


def test_another_collection_shows_nothing_of_the_one_before(console, proxy, tenant, key, shops):
    tenant.create_collection("staff", [Column("title", "text")]).put("only", {})
    console.open(key)
    late = proxy.hold("/staff")
    console["#collection"].select_option("staff")
    late.wait()
    assert "Coffee" not in console.all_text()
    console["#collection"].select_option("shops")
    expect(console.summary).to_have_text("60 records match")
    late.release()
    console.settle()
    expect(console["#hits thead"]).to_contain_text("seats")


def test_a_refused_search_takes_the_old_results_away(console, key, shops):
    console.open(key)
    for where, complaint in ('{"nothing": 1}', "nothing"), ("{", "must be a JSON object"):
        console.enter("#where", where)
        expect(console.message).to_contain_text(complaint)
        assert (console.rows.count(), console.marks.count(), console.summary.text_content()) == (0, 0, "")
        console.enter("#where", "")
        expect(console.summary).to_have_text("60 records match")


def test_more_never_mixes_two_searches(console, proxy, key, shops):
    console.open(key)
    console.enter("#text", "coffee")
    expect(console.summary).to_have_text("30 records match")
    searching = proxy.hold("/search")
    console.enter("#text", "bread")
    searching.wait()
    paging = proxy.hold("/search")
    console["#more"].dispatch_event("click")
    searching.release()
    expect(console.ids.first).to_have_text("30")
    paging.release()
    console.settle()
    expect(console.ids).to_have_text([str(number) for number in range(30, 55)])

    paging = proxy.hold("/search")
    console["#more"].click()
    paging.wait()
    console.enter("#text", "coffee")
    expect(console.ids.first).to_have_text("00")
    paging.release()
    console.settle()
    expect(console.ids).to_have_text([f"{number:02}" for number in range(25)])


def test_a_search_shows_that_it_is_loading(console, proxy, key, shops):
    console.open(key)
    held = proxy.hold("/search")
    console.enter("#text", "coffee")
    expect(console["#progress"]).to_be_visible()
    expect(console["#workspace"]).to_have_attribute("aria-busy", "true")
    held.release()
    expect(console["#progress"]).to_be_hidden()
    expect(console.summary).to_have_text("30 records match")


def test_a_field_is_searched_when_it_is_left_and_not_before(own_page, console, key, shops):
    console.open(key)
    seats = console.section("seats").get_by_label("seats: from")
    console.stop_time()
    console["#text"].fill("bread")
    seats.fill("50")
    console.page.clock.run_for(1000)
    expect(console.summary).to_have_text("30 records match")
    expect(console[".chip"]).to_have_count(0)
    seats.blur()
    console.page.clock.run_for(1000)
    expect(console.summary).to_have_text("10 records match")
    expect(console[".chip"]).to_contain_text("seats ≥ 50")


def test_a_field_that_is_emptied_after_a_press_of_search_no_longer_applies(console, key, shops):
    console.open(key)
    for field, text in (console["#near"], "50, 15.9"), (console.section("seats").get_by_label("seats: from"), "59"):
        field.fill(text)
        console["#submit"].click()
        expect(console.ids.first).to_have_text("59")
        field.fill("")
        field.blur()
        expect(console.ids.first).to_have_text("00")


def test_a_press_of_search_counts_a_ticked_facet_again(console, key, shops):
    console.open(key)
    console.tick("kind", "cafe")
    expect(console.summary).to_have_text("30 records match")
    shops.put_many({"60": {"kind": "cafe"}, "61": {"kind": "bar"}})
    console["#submit"].click()
    expect(console.section("kind").locator(".choice")).to_have_text(["cafe31", "bakery30", "bar1"])


def test_a_search_notices_columns_that_were_added_or_dropped(console, key, shops):
    console.open(key)
    shops.add_column(Column("owner", "text"))
    console["#submit"].click()
    expect(console["#hits th"]).to_have_text(["Record", "name", "kind", "seats", "owner"])
    shops.drop_columns("seats")
    console["#submit"].click()
    expect(console["#hits th"]).to_have_text(["Record", "name", "kind", "owner"])


def test_the_map_does_not_stay_where_another_tenants_hits_were(console, served_store, new_tenant, key, shops):
    other = new_tenant()
    other.create_collection("empty", [Column("location", "point")])
    console.open(key)
    console.enter("#where", "{")
    console.open(served_store.create_access_key(other.name))
    expect(console[".leaflet-control-scale"]).to_contain_text("000 km")
