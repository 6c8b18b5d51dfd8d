commit() { git add -A && git commit -qm "$1"; }
edit() { sed "$2" "$1" > .edited && mv .edited "$1"; }
next=500
routine() {
    for file in "$@"; do
        next=$((next + 7))
        echo "$next,$((next % 9 + 4)).00,$((next % 3 + 1)).25" >> "rates/$file.csv"
        commit "Update the $file rates"
    done
}

echo __pycache__/ > .gitignore
commit "Quote parcel prices"
git tag v1.0
routine metro regional islands metro regional metro islands regional metro metro regional islands
edit zones.py 's/^FILES = .*/FILES = ["metro.csv", "regional.csv", "islands.csv", "express.csv"]/'
commit "Add express zones"
routine metro regional
echo "9,22.00,4.00" > rates/express.csv
commit "Add the missing express rates"
routine islands metro regional express
echo "47,19.00,6.00" >> rates/islands.csv
commit "Update the islands rates"
routine metro express
edit zones.py 's/in rows():/in reversed(list(rows())):/'
commit "Let newer rates take effect"
routine regional metro islands express metro regional
edit zones.py 's/in reversed(list(rows())):/in rows():/'
commit "Match zones in the order of their files again"
routine express regional
edit zones.py 's/^FILES = .*/FILES = sorted(sorted(p.name for p in RATES.glob("*.csv")), key=lambda name: -(RATES \/ name).stat().st_size)/'
commit "Pick up new rate files without a code change, the busiest first"
routine metro islands express
echo "88,12.00,2.00" > rates/alpine.csv
commit "Add alpine zones"
routine islands alpine metro islands express metro
edit zones.py 's/FILES/RATE_FILES/g'
commit "Name the list of files more clearly"
routine islands metro islands alpine
edit rates/islands.csv 's/^47,19.00,6.00/47,19.0,6.0/'
commit "Tidy the islands rates"
routine regional express
