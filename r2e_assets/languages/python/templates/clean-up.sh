for path in "${changed[@]}"; do
    name=${path##*/}
    find /workspace /opt/r2e/project -name .git -prune -o -path "*/__pycache__/${name%.py}.*.pyc" -exec rm {} +
done
