def check(ctx):
    from shipping.parcels import surcharge

    charged = [postcode for postcode in map(str, range(1000, 10_000)) if surcharge(postcode)]
    assert charged == ctx.value, "the remote areas were changed without the carrier's list"
