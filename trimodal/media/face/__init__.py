"""Reading face."""

DAMAGES: dict[str, str] = {
    f"face_{kind}": f"trimodal.media.face.damages:{kind.capitalize()}"
    for kind in ("occluded", "dark", "small", "compressed", "dropped")
}
